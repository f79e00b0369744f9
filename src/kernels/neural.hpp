#pragma once

// Both devices share this arithmetic of a multilayer perceptron: activations, losses and optimiser steps.

#include <cmath>

#include "core/portable_math.hpp"
#include "kernels/networks.hpp"

namespace orefold::neural {

template <class T>
OREFOLD_SHARED T absolute(T value) {
  return value < 0 ? -value : value;
}

/// Flushes tiny values to zero. The threshold is far below any effect, and far enough above the subnormal numbers,
/// which slow a CPU down, to keep products out of them too.
template <class T>
OREFOLD_SHARED T flushed(T value, T least = sizeof(T) == 4 ? 0x1p-55 : 0x1p-450) {
  return absolute(value) < least ? 0 : value;
}

template <class T>
OREFOLD_SHARED T exponential(T power) {
  constexpr T reach = sizeof(T) == 4 ? 40 : 300;
  return portable_exp<T>(power < 2 * reach ? power : 2 * reach, -reach);
}

template <class T>
OREFOLD_SHARED T logistic(T value) {
  const T small = exponential(-absolute(value));
  return (value < 0 ? small : 1) / (1 + small);
}

template <mlp::Activation kind, class T>
OREFOLD_SHARED T activated(T value) {
  if constexpr (kind == mlp::Activation::relu) return value < 0 ? 0 : value;
  if constexpr (kind == mlp::Activation::logistic) return logistic(value);
  if constexpr (kind == mlp::Activation::tanh) {
    const T small = exponential(-2 * absolute(value));
    return (value < 0 ? small - 1 : 1 - small) / (1 + small);
  }
  return value;
}

/// Multiplies a delta by the activation's derivative, which follows from its output.
template <mlp::Activation kind, class T>
OREFOLD_SHARED T times_derivative(T delta, T output) {
  if constexpr (kind == mlp::Activation::relu) return output > 0 ? delta : 0;
  if constexpr (kind == mlp::Activation::logistic) return delta * output * (1 - output);
  if constexpr (kind == mlp::Activation::tanh) return delta * (1 - output * output);
  return delta;
}

template <class Visitor>
OREFOLD_SHARED void visit_activation(mlp::Activation kind, const Visitor& visit) {
  using enum mlp::Activation;
  if (kind == identity) visit(std::integral_constant<mlp::Activation, identity>{});
  if (kind == logistic) visit(std::integral_constant<mlp::Activation, logistic>{});
  if (kind == tanh) visit(std::integral_constant<mlp::Activation, tanh>{});
  if (kind == relu) visit(std::integral_constant<mlp::Activation, relu>{});
}

/// The output layer's losses and predictions, for `count` neighbouring rows of a tile of `tile_rows`. Its loops over
/// the rows vectorise.
template <class T, int count, int tile_rows>
class OutputLayer {
 public:
  /// `tile` points at the first of the rows. Before `compute_loss`, the lines of the deltas must start with the targets
  /// or the label, and the line of the row weights must be filled.
  OREFOLD_SHARED OutputLayer(const NetworkView& network, T* tile)
      : kind_(network.loss),
        units_(network.layers[network.depth - 1].units),
        is_binary_(kind_ == mlp::Loss::log_loss && network.answers == 2),
        outputs_(tile + network.layers[network.depth - 1].output_line * tile_rows),
        deltas_(tile + network.layers[network.depth - 1].delta_line * tile_rows),
        stats_(tile + network.layers[network.depth].delta_line * tile_rows) {}

  /// Fills in the output deltas and each row's batch statistics.
  OREFOLD_SHARED void compute_loss() const {
    RowLosses rows{};
    for (int row = 0; row < count; ++row) rows.weights[row] = stats_[weight_stat * tile_rows + row];
    if (is_binary_ || kind_ == mlp::Loss::multilabel_log_loss) {
      for (Index unit = 0; unit < units_; ++unit) binary_cross_entropy(rows, unit);
    } else if (kind_ == mlp::Loss::log_loss) {
      softmax_cross_entropy(rows);
    } else {
      for (Index unit = 0; unit < units_; ++unit) regression_loss(rows, unit);
    }
    for (int row = 0; row < count; ++row) {
      stats_[loss_stat * tile_rows + row] = rows.weights[row] * rows.losses[row];
      stats_[error_stat * tile_rows + row] = rows.weights[row] * rows.errors[row];
    }
  }

  /// `all` has the labels of every row, among which this one has the given number.
  OREFOLD_SHARED void write_labels(int row, Label* all, Index number) const {
    if (is_binary_ || kind_ == mlp::Loss::multilabel_log_loss) {
      for (Index unit = 0; unit < units_; ++unit) all[number * units_ + unit] = output(unit, row) > 0 ? 1 : 0;
    } else {
      all[number] = highest_unit(row);
    }
  }

  OREFOLD_SHARED void write_values(int row, T* out) const {
    if (is_binary_) {
      out[0] = logistic(-output(0, row));
      out[1] = logistic(output(0, row));
    } else if (kind_ == mlp::Loss::log_loss) {
      const T most = output(highest_unit(row), row);
      T total = 0;
      for (Index unit = 0; unit < units_; ++unit) total += out[unit] = exponential(output(unit, row) - most);
      for (Index unit = 0; unit < units_; ++unit) out[unit] /= total;
    } else if (kind_ == mlp::Loss::multilabel_log_loss) {
      for (Index unit = 0; unit < units_; ++unit) out[unit] = logistic(output(unit, row));
    } else {
      for (Index unit = 0; unit < units_; ++unit) {
        out[unit] = kind_ == mlp::Loss::poisson ? exponential(output(unit, row)) : output(unit, row);
      }
    }
  }

 private:
  /// Each row's weight, with its loss and error before weighting.
  struct RowLosses {
    T weights[count];
    T losses[count];
    T errors[count];
  };

  OREFOLD_SHARED T output(Index unit, int row) const { return outputs_[unit * tile_rows + row]; }
  OREFOLD_SHARED T& delta(Index unit, int row) const { return deltas_[unit * tile_rows + row]; }

  OREFOLD_SHARED Label highest_unit(int row) const {
    Label best = 0;
    for (Label unit = 1; unit < units_; ++unit) best = output(unit, row) > output(best, row) ? unit : best;
    return best;
  }

  OREFOLD_SHARED void binary_cross_entropy(RowLosses& rows, Index unit) const {
    T totals[count];
    for (int row = 0; row < count; ++row) {
      const bool is_positive = delta(unit, row) > 0;
      const T against = is_positive ? -output(unit, row) : output(unit, row);
      totals[row] = 1 + exponential(-absolute(against));
      rows.losses[row] += against < 0 ? 0 : against;
      rows.errors[row] = (output(unit, row) > 0) == is_positive ? rows.errors[row] : 1;
      delta(unit, row) = (is_positive ? -rows.weights[row] : rows.weights[row]) * logistic(against);
    }
    for (int row = 0; row < count; ++row) rows.losses[row] += static_cast<T>(portable_log(totals[row]));
  }

  OREFOLD_SHARED void softmax_cross_entropy(RowLosses& rows) const {
    T labels[count];
    T most[count];
    T best[count]{};
    T totals[count]{};
    for (int row = 0; row < count; ++row) {
      labels[row] = delta(0, row);
      most[row] = output(0, row);
    }
    for (Index unit = 1; unit < units_; ++unit) {
      for (int row = 0; row < count; ++row) {
        best[row] = output(unit, row) > most[row] ? static_cast<T>(unit) : best[row];
        most[row] = output(unit, row) > most[row] ? output(unit, row) : most[row];
      }
    }
    for (Index unit = 0; unit < units_; ++unit) {
      for (int row = 0; row < count; ++row)
        totals[row] += delta(unit, row) = exponential(output(unit, row) - most[row]);
    }
    for (int row = 0; row < count; ++row) {
      const T margin = most[row] - output(static_cast<Index>(labels[row]), row);
      rows.losses[row] = margin + static_cast<T>(portable_log(totals[row]));
      rows.errors[row] = best[row] == labels[row] ? 0 : 1;
      totals[row] = rows.weights[row] / totals[row];
    }
    for (Index unit = 0; unit < units_; ++unit) {
      for (int row = 0; row < count; ++row) {
        const T own = labels[row] == static_cast<T>(unit) ? rows.weights[row] : 0;
        delta(unit, row) = delta(unit, row) * totals[row] - own;
      }
    }
  }

  OREFOLD_SHARED void regression_loss(RowLosses& rows, Index unit) const {
    for (int row = 0; row < count; ++row) {
      const T target = delta(unit, row);
      T error = output(unit, row) - target;
      if (kind_ == mlp::Loss::poisson) {
        error = exponential(output(unit, row)) - target;
        rows.losses[row] +=
            error + (target > 0 ? target * (static_cast<T>(log_of_any(target)) - output(unit, row)) : 0);
      } else {
        rows.losses[row] += error * error / 2;
      }
      rows.errors[row] += error * error;
      delta(unit, row) = rows.weights[row] * error;
    }
  }

  mlp::Loss kind_;
  Index units_;
  bool is_binary_;
  const T* outputs_;
  T* deltas_;
  T* stats_;
};

/// Writes the ones, and what `OutputLayer::compute_loss` needs, to a row's place in a tile. Returns false if the row
/// takes no part because it is null, dropped or without weight. Its record may then hold anything, so the caller must
/// set its inputs to zero.
template <int tile_rows, class T>
OREFOLD_SHARED bool prepare_row(const NetworkView& network, SweepGoal goal, const T* record, T* row) {
  for (int layer = 0; layer < network.depth; ++layer) {
    row[(network.layers[layer].input_line + network.layers[layer].width - 1) * tile_rows] = 1;
  }
  if (goal != SweepGoal::gradient && goal != SweepGoal::stats) return record != nullptr;
  const Index targets = network.targets();
  const bool takes_part = record != nullptr && record[network.dense_inputs() + targets] > 0;
  T* deltas = row + network.layers[network.depth - 1].delta_line * tile_rows;
  for (Index target = 0; target < targets; ++target) {
    deltas[target * tile_rows] = takes_part ? record[network.dense_inputs() + target] : 0;
  }
  const Index weight_line = network.layers[network.depth].delta_line + weight_stat;
  row[weight_line * tile_rows] = takes_part ? record[network.dense_inputs() + targets] : 0;
  return takes_part;
}

/// Returns the entries that go forwards for a sparse row. A row that takes no part has none, as they might overflow.
template <class T>
OREFOLD_SHARED SparseRow sparse_inputs(const NetworkView& network, const Examples& examples, SweepGoal goal,
                                       Index number) {
  if (number >= examples.count) return {};
  const bool sums_rows = goal == SweepGoal::gradient || goal == SweepGoal::stats;
  return !sums_rows || examples.record<T>(number)[network.targets()] > 0 ? examples.sparse_row(number) : SparseRow{};
}

/// Returns a row's entries in the columns from `first` up to `last`.
OREFOLD_SHARED SparseRow entries_between(const SparseRow& row, Index first, Index last) {
  Index start = 0;
  for (Index end = row.size; start < end;) {
    const Index middle = (start + end) / 2;
    if (row.columns[middle] < first) {
      start = middle + 1;
    } else {
      end = middle;
    }
  }
  Index end = start;
  while (end < row.size && row.columns[end] < last) ++end;
  return {row.columns + start, row.values + start, end - start};
}

/// Returns a swept row's place in the first line of its tile.
template <class T, int tile_rows>
OREFOLD_SHARED T* place_in_tiles(const NetworkView& network, Index number) {
  return static_cast<T*>(network.tiles) + number / tile_rows * tile_rows * network.tile_lines + number % tile_rows;
}

template <class T, class OutputLayer>
OREFOLD_SHARED void write_prediction(const OutputLayer& output_layer, int row, SweepGoal goal, void* answers,
                                     Index number, Index width) {
  if (goal == SweepGoal::labels) output_layer.write_labels(row, static_cast<Label*>(answers), number);
  if (goal == SweepGoal::values) output_layer.write_values(row, static_cast<T*>(answers) + number * width);
}

/// Applies one step of SGD or Adam to each parameter that it is called on. The batch must have some weight.
template <class T>
class Optimiser {
 public:
  OREFOLD_SHARED Optimiser(const NetworkView& network, const UpdateSettings& update)
      : per_weight_(1 / network.sums[network.size + weight_stat]),
        alpha_(static_cast<T>(update.alpha * per_weight_)),
        rate_(static_cast<T>(update.rate)),
        decay_(static_cast<T>(update.decay)),
        decay_complement_(static_cast<T>(1 - update.decay)),
        square_decay_(static_cast<T>(update.square_decay)),
        square_decay_complement_(static_cast<T>(1 - update.square_decay)),
        epsilon_(static_cast<T>(update.epsilon)),
        is_nesterov_(update.is_nesterov) {}

  OREFOLD_SHARED T gradient(double sum, T parameter, std::uint8_t is_weight) const {
    return flushed(static_cast<T>(sum * per_weight_) + static_cast<T>(is_weight) * alpha_ * parameter);
  }

  OREFOLD_SHARED void sgd(T gradient, T& parameter, T& velocity) const {
    velocity = flushed(decay_ * velocity - rate_ * gradient);
    parameter = flushed(parameter + (is_nesterov_ ? decay_ * velocity - rate_ * gradient : velocity));
  }

  OREFOLD_SHARED void adam(T gradient, T& parameter, T& mean, T& square) const {
    mean = flushed(decay_ * mean + decay_complement_ * gradient);
    square = flushed<T>(square_decay_ * square + square_decay_complement_ * gradient * gradient,
                        sizeof(T) == 4 ? 0x1p-122 : 0x1p-999);
    const T root = sizeof(T) == 4 ? sqrtf(static_cast<float>(square)) : static_cast<T>(sqrt(double{square}));
    parameter = flushed(parameter - rate_ * mean / (root + epsilon_));
  }

 private:
  double per_weight_;
  T alpha_;
  T rate_;
  T decay_;
  T decay_complement_;
  T square_decay_;
  T square_decay_complement_;
  T epsilon_;
  bool is_nesterov_;
};

}  // namespace orefold::neural
