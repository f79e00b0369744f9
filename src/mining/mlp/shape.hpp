#pragma once

#include <algorithm>
#include <vector>

#include "core/scalar.hpp"
#include "kernels/networks.hpp"

namespace orefold::mlp {

inline constexpr Index max_layers = 1000;
inline constexpr Index max_units = Index{1} << 20;

/// The design, input count and number type, which decide the layout of a network's parameters and tiles.
struct NetworkShape {
  Design design;
  Index inputs = 0;
  Scalar type = Scalar::float64;
  bool is_sparse = false;
  /// If true, the first layer's parameters go input by input, and not unit by unit as a Model's do. Only sparse rows
  /// may have this, and their gradients need it.
  bool is_transposed = false;

  /// Throws an InputError if the design is not valid.
  static NetworkShape of(const Design& design, Index inputs, Scalar type, bool is_sparse = false);

  bool has_one_class() const { return design.loss == Loss::log_loss; }
  bool classifies() const { return has_one_class() || design.loss == Loss::multilabel_log_loss; }
  Index targets() const { return has_one_class() ? 1 : design.answers; }
  Index dense_inputs() const { return is_sparse ? 0 : inputs; }
  Index record_size() const { return dense_inputs() + targets() + 1; }
  Index record_bytes() const { return record_size() * size_of(type); }

  /// Returns the layers, followed by the extra layer of the batch statistics.
  std::vector<Layer> layers() const;
  Index parameters() const { return layers().back().first_parameter; }
  SparseLayer sparse_layer() const;
  Index sparse_weights() const { return layers().front().first_parameter; }
  /// Estimates the multiply-adds that take one row forwards.
  Index row_work() const;
  /// Returns that work for each dense value. The engine counts a sparse row as one value.
  Index work_per_value() const { return divide_up(row_work(), std::max<Index>(dense_inputs(), 1)); }
  /// The count is odd, so that tiles do not compete for the same cache sets.
  Index tile_lines() const { return (layers().back().delta_line + stat_count) | 1; }

  /// Returns 1 for each parameter that is a weight, and 0 for each bias.
  std::vector<std::uint8_t> weight_flags() const;
  double squared_weights(const Numbers& parameters) const;

  /// These convert one or more sets of parameters between a Model's order and this shape's.
  Numbers from_model(const Numbers& sets) const;
  Numbers to_model(const Numbers& sets) const;

  /// Draws a Model's parameters as Glorot and Bengio (2010) do.
  Numbers initial_parameters(RandomStream random) const;

  static void fields(auto& self, auto&& visit) {
    visit("loss", self.design.loss);
    visit("answers", self.design.answers);
    visit("hidden_layer_sizes", self.design.hidden_layer_sizes);
    visit("activation", self.design.activation);
    visit("inputs", self.inputs);
    visit("type", self.type);
    visit("is_sparse", self.is_sparse);
    visit("is_transposed", self.is_transposed);
  }
};

}  // namespace orefold::mlp
