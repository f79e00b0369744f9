#include "mining/mlp/shape.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/require.hpp"
#include "mining/mlp/numbers.hpp"

namespace orefold::mlp {

NetworkShape NetworkShape::of(const Design& design, Index inputs, Scalar type, bool is_sparse) {
  require_within("The number of hidden layers", std::ssize(design.hidden_layer_sizes), 0, max_layers);
  for (const Index units : design.hidden_layer_sizes) require_within("Each of hidden_layer_sizes", units, 1, max_units);
  require_within("The number of classes or targets", design.answers, 1, max_units);
  return {design, inputs, type, is_sparse, is_sparse};
}

std::vector<Layer> NetworkShape::layers() const {
  std::vector<Index> sizes = design.hidden_layer_sizes;
  sizes.push_back(has_one_class() && design.answers == 2 ? 1 : design.answers);
  std::vector<Layer> layers;
  Index parameter = (inputs - dense_inputs()) * sizes.front();
  Index input_line = 0;
  Index width = dense_inputs() + 1;
  Index line = width;
  for (const Index units : sizes) {
    layers.push_back({width, units, parameter, input_line, line, line + units + 1});
    parameter += width * units;
    input_line = line;
    width = units + 1;
    line += 2 * units + 1;
  }
  layers.push_back({1, stat_count, parameter, dense_inputs(), 0, line});
  return layers;
}

SparseLayer NetworkShape::sparse_layer() const {
  if (!is_sparse) return {};
  return is_transposed ? SparseLayer{inputs, layers().front().units, 1} : SparseLayer{inputs, 1, inputs + 1};
}

Index NetworkShape::row_work() const {
  constexpr Index usual_entries = 64;
  return parameters() - sparse_weights() + (is_sparse ? std::min(inputs, usual_entries) * layers().front().units : 0);
}

std::vector<std::uint8_t> NetworkShape::weight_flags() const {
  std::vector<std::uint8_t> flags;
  flags.reserve(parameters());
  flags.assign(sparse_weights(), 1);
  const std::vector<Layer> all = layers();
  for (const Layer& layer : std::span(all).first(all.size() - 1)) {
    for (Index unit = 0; unit < layer.units; ++unit) {
      flags.insert(flags.end(), layer.width - 1, 1);
      flags.push_back(0);
    }
  }
  return flags;
}

double NetworkShape::squared_weights(const Numbers& parameters) const {
  return parameters.visit([&](auto values) {
    const auto squares = [&](Index first, Index count) {
      const auto square = [](double weight) { return weight * weight; };
      return std::transform_reduce(values.data() + first, values.data() + first + count, 0.0, std::plus{}, square);
    };
    double sum = squares(0, sparse_weights());
    for (const Layer& layer : layers()) {
      for (Index unit = 0; unit < layer.units && layer.width > 1; ++unit) {
        sum += squares(layer.first_parameter + unit * layer.width, layer.width - 1);
      }
    }
    return sum;
  });
}

Numbers NetworkShape::from_model(const Numbers& sets) const {
  return is_transposed ? transpose_heads(sets, parameters(), layers().front().units, inputs + 1) : sets;
}

Numbers NetworkShape::to_model(const Numbers& sets) const {
  return is_transposed ? transpose_heads(sets, parameters(), inputs + 1, layers().front().units) : sets;
}

Numbers NetworkShape::initial_parameters(RandomStream random) const {
  std::vector<float> values;
  values.reserve(parameters());
  const double factor = design.activation == Activation::logistic ? 2 : 6;
  for (const Layer& layer : NetworkShape{design, inputs, type}.layers()) {
    const double bound = std::sqrt(factor / static_cast<double>(layer.width - 1 + layer.units));
    for (Index count = 0; count < layer.width * layer.units && layer.width > 1; ++count) {
      values.push_back(static_cast<float>(bound * (2 * random.uniform(std::ssize(values)) - 1)));
    }
  }
  return Numbers(std::move(values));
}

}  // namespace orefold::mlp
