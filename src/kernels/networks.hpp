#pragma once

// These types describe a multilayer perceptron to the kernels of both devices.
//
// A tile of rows consists of lines, each with one number for every row: the inputs, each layer's outputs and deltas,
// and the batch statistics. A line of ones follows each layer's inputs, which makes a bias one more weight.
//
// Sparse rows have no lines of inputs, so their first Layer has only its biases. Its weights are a SparseLayer.

#include "kernels/shuffle.hpp"
#include "kernels/sparse_rows.hpp"
#include "orefold/mlp.hpp"

namespace orefold {

/// A layer's size, and its offsets among the parameters and among a tile's lines.
struct Layer {
  Index width;  ///< This counts its inputs, including the line of ones.
  Index units;
  Index first_parameter;
  Index input_line;
  Index output_line;
  Index delta_line;
};

/// The first layer of a network whose rows are sparse. It starts the parameters, and its biases count as the weights of
/// one more input. Gradients need a `unit_step` of 1, which keeps each input's weights together.
struct SparseLayer {
  Index inputs = 0;  ///< This is 0 if the rows are dense.
  Index input_step = 0;
  Index unit_step = 0;
};

/// The batch statistics, which are sums over rows. They are computed as the gradients of an extra layer that has only
/// biases, so they need no code of their own.
enum BatchStat : std::uint8_t {
  weight_stat,
  loss_stat,
  error_stat,  ///< This is the weight of the rows with a wrong label, or the weighted sum of squared errors.
  stat_count,
};

/// Pointers to a network in one device's memory. Its numbers are all floats or all doubles, except for the sums.
struct NetworkView {
  const Layer* layers;  ///< There are `depth` layers, and then that of the batch statistics.
  int depth;
  mlp::Activation activation;
  mlp::Loss loss;
  Index answers;
  Index size;  ///< This counts the parameters.
  Index tile_lines;
  void* tiles;
  void* parameters;
  void* moments;
  const std::uint8_t* is_weight;  ///< It is 0 for a bias, which has no L2 penalty.
  double* sums;                   ///< The gradient comes first, and then the batch statistics.
  double* totals;                 ///< These add up the batch statistics of all updates.
  SparseLayer sparse{};

  OREFOLD_SHARED bool is_sparse() const { return sparse.inputs > 0; }
  OREFOLD_SHARED Index dense_inputs() const { return layers[0].width - 1; }
  OREFOLD_SHARED Index targets() const { return loss == mlp::Loss::log_loss ? 1 : answers; }
};

/// What a sweep of rows through the network computes.
enum class SweepGoal : std::uint8_t {
  gradient,
  stats,
  labels,  ///< Each row gets its class as an int32, or a 0 or 1 for each of several labels.
  values,  ///< Each row gets `answers` numbers.
};

/// Rows to take through a network. For gradients and batch statistics, a row's record holds its dense inputs, its
/// targets and its weight.
struct Examples {
  const void* records;
  Index stride;
  RowOrder order{};
  Index first = 0;  ///< This is a position in `order`.
  Index count = 0;
  void* answers = nullptr;  ///< Predictions go here, indexed by position in `order`.
  Entries entries{};        ///< These are the inputs of sparse rows, which are numbered as the records are.

  OREFOLD_SHARED SparseRow sparse_row(Index number) const { return row_of(entries, order(first + number)); }

  template <class T>
  OREFOLD_SHARED const T* record(Index number) const {
    return static_cast<const T*>(records) + order(first + number) * stride;
  }
};

/// The hyperparameters of one step of SGD or Adam.
struct UpdateSettings {
  bool is_adam;
  bool is_nesterov;
  double alpha;
  double rate;
  double decay;         ///< This is SGD's momentum, or Adam's beta_1.
  double square_decay;  ///< This is Adam's beta_2.
  double epsilon;
};

/// The CPU's network kernels for one instruction set.
struct NetworkKernels {
  static constexpr Index unit_group = 4;

  /// The kernels for floats, or those for doubles.
  struct Typed {
    Index tile_rows;
    /// Runs one tile forwards, and for a gradient backwards as far as the deltas.
    void (*sweep)(const NetworkView& network, const Examples& examples, SweepGoal goal, Index tile);
    /// Sets or adds to the gradient sums of `unit_group` units, from the first `tiles` swept tiles.
    void (*add_gradients)(const NetworkView& network, const Layer& layer, Index first_unit, Index tiles, bool adds);
    /// Adds the swept rows to the gradient sums of a range of a SparseLayer's inputs, and flags those that it meets.
    void (*add_sparse_gradients)(const NetworkView& network, const Examples& examples, Index first, Index last,
                                 std::uint8_t* is_used);
    void (*update)(const NetworkView& network, const UpdateSettings& update, Index first, Index last);
  };

  Typed floats;
  Typed doubles;
};

}  // namespace orefold
