#include "mining/mlp/shape.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/require.hpp"

namespace orefold::mlp {

NetworkShape NetworkShape::of(const Design& design, Index inputs, Scalar type) {
  require_within("The number of hidden layers", std::ssize(design.hidden_layer_sizes), 0, max_layers);
  for (const Index units : design.hidden_layer_sizes) require_within("Each of hidden_layer_sizes", units, 1, max_units);
  require_within("The number of classes or targets", design.answers, 1, max_units);
  return {design, inputs, type};
}

std::vector<Layer> NetworkShape::layers() const {
  std::vector<Index> sizes = design.hidden_layer_sizes;
  sizes.push_back(has_one_class() && design.answers == 2 ? 1 : design.answers);
  std::vector<Layer> layers;
  Index parameter = 0;
  Index input_line = 0;
  Index width = inputs + 1;
  Index line = width;
  for (const Index units : sizes) {
    layers.push_back({width, units, parameter, input_line, line, line + units + 1});
    parameter += width * units;
    input_line = line;
    width = units + 1;
    line += 2 * units + 1;
  }
  layers.push_back({1, stat_count, parameter, inputs, 0, line});
  return layers;
}

std::vector<std::uint8_t> NetworkShape::weight_flags() const {
  std::vector<std::uint8_t> flags;
  for (const Layer& layer : layers()) {
    for (Index unit = 0; unit < layer.units && layer.width > 1; ++unit) {
      flags.insert(flags.end(), layer.width - 1, 1);
      flags.push_back(0);
    }
  }
  return flags;
}

double NetworkShape::squared_weights(const Numbers& parameters) const {
  const auto square = [](double weight) { return weight * weight; };
  return parameters.visit([&](auto rest) {
    double sum = 0;
    for (const Layer& layer : layers()) {
      for (Index unit = 0; unit < layer.units && layer.width > 1; ++unit) {
        sum += std::transform_reduce(rest.data(), rest.data() + layer.width - 1, 0.0, std::plus{}, square);
        rest = rest.subspan(layer.width);
      }
    }
    return sum;
  });
}

Numbers NetworkShape::initial_parameters(RandomStream random) const {
  std::vector<float> values;
  values.reserve(parameters());
  const double factor = design.activation == Activation::logistic ? 2 : 6;
  for (const Layer& layer : layers()) {
    const double bound = std::sqrt(factor / static_cast<double>(layer.width - 1 + layer.units));
    for (Index count = 0; count < layer.width * layer.units && layer.width > 1; ++count) {
      values.push_back(static_cast<float>(bound * (2 * random.uniform(std::ssize(values)) - 1)));
    }
  }
  return Numbers(std::move(values));
}

}  // namespace orefold::mlp
