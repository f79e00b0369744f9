#pragma once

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

  /// Throws an InputError if the design is not valid.
  static NetworkShape of(const Design& design, Index inputs, Scalar type);

  bool has_one_class() const { return design.loss == Loss::log_loss; }
  bool classifies() const { return has_one_class() || design.loss == Loss::multilabel_log_loss; }
  Index targets() const { return has_one_class() ? 1 : design.answers; }
  Index record_size() const { return inputs + targets() + 1; }
  Index record_bytes() const { return record_size() * size_of(type); }

  /// Returns the layers, followed by the extra layer of the batch statistics.
  std::vector<Layer> layers() const;
  Index parameters() const { return layers().back().first_parameter; }
  /// The count is odd, so that tiles do not compete for the same cache sets.
  Index tile_lines() const { return (layers().back().delta_line + stat_count) | 1; }

  /// Returns 1 for each parameter that is a weight, and 0 for each bias.
  std::vector<std::uint8_t> weight_flags() const;
  double squared_weights(const Numbers& parameters) const;

  /// Draws the parameters as Glorot and Bengio (2010) do.
  Numbers initial_parameters(RandomStream random) const;

  static void fields(auto& self, auto&& visit) {
    visit("loss", self.design.loss);
    visit("answers", self.design.answers);
    visit("hidden_layer_sizes", self.design.hidden_layer_sizes);
    visit("activation", self.design.activation);
    visit("inputs", self.inputs);
    visit("type", self.type);
  }
};

}  // namespace orefold::mlp
