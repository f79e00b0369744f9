#pragma once

// A perceptron as both devices' kernels see it.
//
// A tile of rows has lines, each with one number for every row: the inputs, each layer's outputs and deltas, and the
// tallies. A line of ones follows each layer's inputs, which makes a bias one more weight.

#include "kernels/shuffle.hpp"
#include "orefold/mlp.hpp"

namespace orefold {

struct Layer {
  Index width;  ///< Its inputs, with the line of ones.
  Index units;
  Index first_parameter;
  Index input_line;
  Index output_line;
  Index delta_line;
};

/// Sums over rows. They are the gradients of a last layer that has only biases, so they need no code of their own.
enum Tally : std::uint8_t {
  weight_tally,
  loss_tally,
  miss_tally,  ///< The weight of the wrong labels, or of the squared errors.
  tally_count,
};

/// Its numbers are all floats or all doubles, except for the sums.
struct NetworkView {
  const Layer* layers;  ///< `depth` of them, and then that of the tallies.
  int depth;
  mlp::Activation activation;
  mlp::Loss loss;
  Index answers;
  Index size;  ///< The number of parameters.
  Index tile_lines;
  void* tiles;
  void* parameters;
  void* moments;
  const std::uint8_t* is_weight;  ///< As opposed to a bias, which has no penalty.
  double* sums;                   ///< The gradient, and then the tallies.
  double* totals;                 ///< The tallies of all updates.

  OREFOLD_SHARED Index inputs() const { return layers[0].width - 1; }
};

enum class Goal : std::uint8_t {
  gradient,
  tallies,
  labels,  ///< An int32 for each row.
  values,  ///< `answers` numbers for each row.
};

/// Some rows to take through a network. For gradients and tallies, a record has the inputs, the targets and a weight.
struct Examples {
  const void* records;
  Index stride;
  RowOrder order{};
  Index first = 0;  ///< In that order.
  Index count = 0;
  void* answers = nullptr;  ///< From the order's start.

  template <class T>
  OREFOLD_SHARED const T* record(Index number) const {
    return static_cast<const T*>(records) + order(first + number) * stride;
  }
};

struct Update {
  bool is_adam;
  bool looks_ahead;  ///< Nesterov's.
  double alpha;
  double rate;
  double decay;  ///< SGD's momentum, or Adam's first beta.
  double square_decay;
  double epsilon;
};

struct NetworkKernels {
  static constexpr Index unit_group = 4;

  struct Of {
    Index tile_rows;
    /// Goes forwards, and for a gradient backwards as far as the deltas.
    void (*sweep)(const NetworkView& network, const Examples& examples, Goal goal, Index tile);
    /// Sets or adds to the sums of `unit_group` units, from so many swept tiles.
    void (*add_gradients)(const NetworkView& network, const Layer& layer, Index first_unit, Index tiles, bool adds);
    void (*update)(const NetworkView& network, const Update& update, Index first, Index last);
  };

  Of floats;
  Of doubles;
};

}  // namespace orefold
