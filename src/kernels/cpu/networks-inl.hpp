#pragma once

#include "kernels/cpu/tiles-inl.hpp"
#include "kernels/neural.hpp"

namespace orefold::OREFOLD_TARGET {

template <class T>
using Reals = std::conditional_t<sizeof(T) == sizeof(float), Floats, Doubles>;

template <class T>
inline constexpr int reals_length = sizeof(Floats) / sizeof(T);

template <class T>
inline constexpr int network_tile_rows = tile_vectors * reals_length<T>;

/// Sets `count` lines at `out` to linear combinations of `width` lines. The factors of one combination lie `step`
/// apart, and those of the next start `stride` further on. Past their first `parts` vectors, the lines get zeros.
template <int parts = tile_vectors, class T>
void combine_lines(const T* lines, Index width, const T* factors, Index step, Index stride, Index count, T* out) {
  const auto combine = [&]<int members>(Index first, std::integral_constant<int, members>) {
    Reals<T> sums[members][parts];
    const T* group = factors + first * stride;
    const auto factor = [=](int member, Index line) { return group[member * stride + line * step]; };
    multiply_tile_by(lines, factor, width, [](int) { return Reals<T>{}; }, sums);
    OREFOLD_UNROLL
    for (int part = 0; part < members * tile_vectors; ++part) {
      const Reals<T> sum = part % tile_vectors < parts ? sums[part / tile_vectors][part % parts] : Reals<T>{};
      store(out + (first * tile_vectors + part) * reals_length<T>, sum);
    }
  };
  const Index grouped = count < filter_group || count % filter_group == 1 ? count / filter_group * filter_group : count;
  // The last group may overlap the one before it.
  for (Index first = 0; first < grouped; first += filter_group) {
    combine(minimum(first, grouped - filter_group), std::integral_constant<int, filter_group>{});
  }
  for (Index first = grouped; first < count; ++first) combine(first, std::integral_constant<int, 1>{});
}

template <class T>
void load_inputs(const T* const* records, Index inputs, T* tile) {
  constexpr int rows = network_tile_rows<T>;
  if constexpr (std::is_same_v<T, float>) {
    for (int row = 0; row < rows && inputs >= lanes; row += lanes) {
      transpose_into(tile + row, inputs, [&](int lane, Index at) { return load<Floats>(records[row + lane] + at); });
    }
    if (inputs >= lanes) return;
  }
  for (Index input = 0; input < inputs; ++input) {
    for (int row = 0; row < rows; ++row) tile[input * rows + row] = records[row][input];
  }
}

template <class T>
void load_tile(const NetworkView& network, const Examples& examples, SweepGoal goal, Index first, T* tile) {
  constexpr int rows = network_tile_rows<T>;
  const T* records[rows];
  for (int row = 0; row < rows; ++row) {
    records[row] = first + row < examples.count ? examples.record<T>(first + row) : records[0];
    for (Index input = 0; input < minimum<Index>(examples.stride, 64); input += 64 / sizeof(T)) {
      __builtin_prefetch(records[row] + input);
    }
  }
  load_inputs(records, network.dense_inputs(), tile);
  for (int row = 0; row < rows; ++row) {
    const T* record = first + row < examples.count ? records[row] : nullptr;
    if (neural::prepare_row<rows>(network, goal, record, tile + row)) continue;
    for (Index input = 0; input < network.dense_inputs(); ++input) tile[input * rows + row] = 0;
  }
}

/// The kernels of a SparseLayer take this many units at a time, so that a row's sums or deltas fit on the stack.
inline constexpr Index sparse_units = 256;

/// The weights of the entry that comes this much later are asked for, as no hardware can foresee them.
inline constexpr Index entries_ahead = 2;

template <class T>
OREFOLD_INLINE void prefetch_line(const T* line, Index count) {
  for (Index at = 0; at < count; at += 64 / sizeof(T)) __builtin_prefetch(line + at);
}

template <class T>
OREFOLD_INLINE void add_multiple(T factor, const T* __restrict line, Index step, Index count, T* __restrict sums) {
  if (step == 1) {
    for (Index at = 0; at < count; ++at) sums[at] += factor * line[at];
  } else {
    for (Index at = 0; at < count; ++at) sums[at] += factor * line[at * step];
  }
}

/// Sets a sparse row's outputs of the first layer, before their activation.
template <class T>
void multiply_sparse_row(const NetworkView& network, const SparseRow& inputs, T* row) {
  const Layer layer = network.layers[0];
  const auto [bias, input_step, unit_step] = network.sparse;
  for (Index first = 0; first < layer.units; first += sparse_units) {
    const Index count = minimum(sparse_units, layer.units - first);
    const T* weights = static_cast<const T*>(network.parameters) + first * unit_step;
    alignas(64) T sums[sparse_units];
    for (Index unit = 0; unit < count; ++unit) sums[unit] = 0;
    for (Index entry = 0; entry < inputs.size; ++entry) {
      if (unit_step == 1 && entry + entries_ahead < inputs.size)
        prefetch_line(weights + inputs.columns[entry + entries_ahead] * input_step, count);
      add_multiple(static_cast<T>(inputs.values[entry]), weights + inputs.columns[entry] * input_step, unit_step, count,
                   sums);
    }
    add_multiple(T{1}, weights + bias * input_step, unit_step, count, sums);
    for (Index unit = 0; unit < count; ++unit)
      row[(layer.output_line + first + unit) * network_tile_rows<T>] = sums[unit];
  }
}

template <int parts, class T>
void sweep_forwards(const NetworkView& network, T* tile) {
  constexpr int rows = network_tile_rows<T>;
  for (int depth = 0; depth < network.depth; ++depth) {
    const Layer layer = network.layers[depth];
    const T* weights = static_cast<const T*>(network.parameters) + layer.first_parameter;
    T* outputs = tile + layer.output_line * rows;
    if (depth > 0 || !network.is_sparse())
      combine_lines<parts>(tile + layer.input_line * rows, layer.width, weights, 1, layer.width, layer.units, outputs);
    if (depth + 1 == network.depth) return;
    neural::visit_activation(network.activation, [=](auto kind) {
      for (Index item = 0; item < layer.units * rows; ++item) outputs[item] = neural::activated<kind()>(outputs[item]);
    });
  }
}

template <class T>
void sweep_backwards(const NetworkView& network, T* tile) {
  constexpr int rows = network_tile_rows<T>;
  for (int depth = network.depth - 1; depth > 0; --depth) {
    const Layer layer = network.layers[depth];
    const Layer below = network.layers[depth - 1];
    const T* weights = static_cast<const T*>(network.parameters) + layer.first_parameter;
    T* deltas = tile + below.delta_line * rows;
    combine_lines(tile + layer.delta_line * rows, layer.units, weights, layer.width, 1, below.units, deltas);
    neural::visit_activation(network.activation, [=, outputs = tile + below.output_line * rows](auto kind) {
      for (Index item = 0; item < below.units * rows; ++item) {
        deltas[item] = neural::times_derivative<kind()>(deltas[item], outputs[item]);
      }
    });
  }
}

template <class T>
void sweep_tile(const NetworkView& network, const Examples& examples, SweepGoal goal, Index number) {
  constexpr int rows = network_tile_rows<T>;
  T* tile = static_cast<T*>(network.tiles) + number * network.tile_lines * rows;
  const Index first = number * rows;
  load_tile(network, examples, goal, first, tile);
  for (int row = 0; row < rows && network.is_sparse(); ++row) {
    multiply_sparse_row(network, neural::sparse_inputs<T>(network, examples, goal, first + row), tile + row);
  }
  const bool sums_rows = goal == SweepGoal::gradient || goal == SweepGoal::stats;
  if (!sums_rows && examples.count - first <= reals_length<T>) {
    sweep_forwards<1>(network, tile);
  } else {
    sweep_forwards<tile_vectors>(network, tile);
  }
  const neural::OutputLayer<T, rows, rows> output_layer(network, tile);
  if (sums_rows) {
    output_layer.compute_loss();
    if (goal == SweepGoal::gradient) sweep_backwards(network, tile);
    return;
  }
  for (int row = 0; row < minimum<Index>(rows, examples.count - first); ++row) {
    neural::write_prediction<T>(output_layer, row, goal, examples.answers, examples.first + first + row,
                                network.answers);
  }
}

/// Accumulates the dot products of some lines with some others over all the tiles. Each stays spread over a vector's
/// lanes.
template <class T, int units, int inputs>
OREFOLD_INLINE void multiply_lines(const T* deltas, const T* values, Index tiles, Index tile_size,
                                   Reals<T> (&sums)[units][inputs]) {
  constexpr int rows = network_tile_rows<T>;
  for (Index at = 0; at < tiles * tile_size; at += tile_size) {
    for (int row = 0; row < rows; row += reals_length<T>) {
      Reals<T> loaded[inputs];
      OREFOLD_UNROLL
      for (int input = 0; input < inputs; ++input) loaded[input] = load<Reals<T>>(values + at + input * rows + row);
      OREFOLD_UNROLL
      for (int unit = 0; unit < units; ++unit) {
        const auto delta = load<Reals<T>>(deltas + at + unit * rows + row);
        OREFOLD_UNROLL
        for (int input = 0; input < inputs; ++input) {
          sums[unit][input] = multiply_add(sums[unit][input], delta, loaded[input]);
        }
      }
    }
  }
}

template <class T, int units>
void add_unit_gradients(const NetworkView& network, const Layer layer, Index first_unit, Index tiles, bool adds) {
  constexpr int rows = network_tile_rows<T>;
  constexpr int unroll = 3;
  const T* lines = static_cast<const T*>(network.tiles);
  double* out = network.sums + layer.first_parameter + first_unit * layer.width;
  const auto add = [&]<int inputs>(Index first, std::integral_constant<int, inputs>) {
    Reals<T> sums[units][inputs]{};
    multiply_lines(lines + (layer.delta_line + first_unit) * rows, lines + (layer.input_line + first) * rows, tiles,
                   network.tile_lines * rows, sums);
    OREFOLD_UNROLL
    for (int item = 0; item < units * inputs; ++item) {
      double& sum = out[item / inputs * layer.width + first + item % inputs];
      sum = (adds ? sum : 0) + sum_of_lanes(sums[item / inputs][item % inputs]);
    }
  };
  Index first = 0;
  for (; first + unroll <= layer.width; first += unroll) add(first, std::integral_constant<int, unroll>{});
  for (; first < layer.width; ++first) add(first, std::integral_constant<int, 1>{});
}

template <class T>
void add_gradients(const NetworkView& network, const Layer& layer, Index first_unit, Index tiles, bool adds) {
  constexpr int group = NetworkKernels::unit_group;
  if (first_unit + group <= layer.units) return add_unit_gradients<T, group>(network, layer, first_unit, tiles, adds);
  for (Index unit = first_unit; unit < layer.units; ++unit) add_unit_gradients<T, 1>(network, layer, unit, tiles, adds);
}

template <class T>
void add_sparse_gradients(const NetworkView& network, const Examples& examples, Index first_input, Index last_input,
                          std::uint8_t* is_used) {
  constexpr int rows = network_tile_rows<T>;
  const Layer layer = network.layers[0];
  for (Index number = 0; number < examples.count; ++number) {
    const SparseRow inputs = neural::entries_between(examples.sparse_row(number), first_input, last_input);
    const T* row = neural::place_in_tiles<T, rows>(network, number);
    for (Index first = 0; first < layer.units && inputs.size > 0; first += sparse_units) {
      const Index count = minimum(sparse_units, layer.units - first);
      alignas(64) double deltas[sparse_units];
      for (Index unit = 0; unit < count; ++unit) deltas[unit] = row[(layer.delta_line + first + unit) * rows];
      for (Index entry = 0; entry < inputs.size; ++entry) {
        if (entry + entries_ahead < inputs.size)
          prefetch_line(network.sums + inputs.columns[entry + entries_ahead] * layer.units + first, count);
        add_multiple(inputs.values[entry], deltas, 1, count,
                     network.sums + inputs.columns[entry] * layer.units + first);
        is_used[inputs.columns[entry]] = 1;
      }
    }
  }
}

template <class T>
void update_parameters(const NetworkView& network, const UpdateSettings& update, Index first, Index last) {
  const neural::Optimiser<T> optimiser(network, update);
  const auto step = [=](const double* __restrict sums, const std::uint8_t* __restrict is_weight,
                        T* __restrict parameters, T* __restrict means, T* __restrict squares) {
    const auto gradient = [&](Index at) { return optimiser.gradient(sums[at], parameters[at], is_weight[at]); };
    if (update.is_adam) {
      for (Index at = first; at < last; ++at) optimiser.adam(gradient(at), parameters[at], means[at], squares[at]);
    } else {
      for (Index at = first; at < last; ++at) optimiser.sgd(gradient(at), parameters[at], means[at]);
    }
  };
  T* moments = static_cast<T*>(network.moments);
  step(network.sums, network.is_weight, static_cast<T*>(network.parameters), moments, moments + network.size);
}

}  // namespace orefold::OREFOLD_TARGET
