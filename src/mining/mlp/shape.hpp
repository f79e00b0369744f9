#pragma once

#include <vector>

#include "core/scalar.hpp"
#include "kernels/networks.hpp"

namespace orefold::mlp {

inline constexpr Index max_layers = 1000;
inline constexpr Index max_units = Index{1} << 20;

/// All that decides where a network's numbers lie.
struct Shape {
  Design design;
  Index inputs = 0;
  Scalar type = Scalar::float64;

  /// Throws an InputError if the design is not valid.
  static Shape of(const Design& design, Index inputs, Scalar type);

  bool classifies() const { return design.loss == Loss::log_loss; }
  Index targets() const { return classifies() ? 1 : design.answers; }
  Index record_size() const { return inputs + targets() + 1; }
  Index record_bytes() const { return record_size() * size_of(type); }

  /// The last is that of the tallies.
  std::vector<Layer> layers() const;
  Index parameters() const { return layers().back().first_parameter; }
  Index tile_lines() const { return (layers().back().delta_line + tally_count) | 1; }  // Odd, to spare cache sets.

  /// For each parameter, 1 for a weight and 0 for a bias.
  std::vector<std::uint8_t> weight_flags() const;
  double squared_weights(const Numbers& parameters) const;

  /// As Glorot and Bengio (2010) draw them.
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
