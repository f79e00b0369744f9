#include "mining/mixture/gaussians.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/cholesky.hpp"

namespace orefold::mixture {
namespace {

double log_peak(const Model& model, const MixtureShape& shape, Index component) {
  double peak = log_of_any(model.weights[component]);
  for (Index column = 0; column < shape.columns; ++column) {
    peak += log_of_any(model.factors[shape.position(component, column, column)]) - half_log_two_pi;
  }
  return peak;
}

/// Builds a pass's padded [column][component] table from `entry(component, column)`.
template <class Entry>
std::vector<double> by_column(Index components, Index columns, const Entry& entry) {
  const Index stride = round_up(components, gaussian_group);
  std::vector<double> table(round_up(columns, gaussian_group) * stride);
  for (Index component = 0; component < components; ++component) {
    for (Index column = 0; column < columns; ++column) table[column * stride + component] = entry(component, column);
  }
  return table;
}

std::vector<double> whitening_matrices(const Model& model, const MixtureShape& shape) {
  const Index outputs = round_up(shape.columns, 2 * gaussian_group);
  std::vector<double> matrices(shape.components * shape.columns * outputs);
  for (Index line = 0; line < shape.components * shape.columns; ++line) {
    const Index column = line % shape.columns;
    for (Index output = column; output < shape.columns; ++output) {
      matrices[line * outputs + output] =
          root_of_half * model.factors[shape.position(line / shape.columns, column, output)];
    }
  }
  return matrices;
}

}  // namespace

Index MixtureShape::free_parameters() const {
  const Index covariance_parameters = is_correlated() ? size() / columns * (columns + 1) / 2 : size();
  return covariance_parameters + components * (columns + 1) - 1;
}

std::optional<std::vector<double>> inverse_cholesky(Context& context, const MixtureShape& shape,
                                                    std::span<const double> matrices) {
  auto factors = orefold::inverse_cholesky(context, matrices, shape.is_correlated() ? shape.columns : 1);
  if (factors && !std::ranges::all_of(*factors, [](double factor) { return std::isfinite(factor * factor); }))
    return {};
  return factors;
}

std::vector<double> squared_factors(Context& context, const MixtureShape& shape, std::span<const double> factors) {
  return times_transposes(context, factors, shape.is_correlated() ? shape.columns : 1);
}

double degenerate_gain(const Model& model, double rows) {
  const MixtureShape shape = MixtureShape::of(model);
  if (shape.components == 1 || shape.covariance == Covariance::tied) return 0;
  const double needed = static_cast<double>(shape.covariance == Covariance::full ? shape.columns : 1) + 0.5;
  /// The total weight of some components, and the weighted sum of their log-peaks.
  struct ComponentTotals {
    double weight = 0;
    double peaks = 0;
  } degenerate, regular;
  for (Index component = 0; component < shape.components; ++component) {
    const double weight = model.weights[component];
    ComponentTotals& totals = weight * rows < needed ? degenerate : regular;
    totals.weight += weight;
    for (Index column = 0; column < shape.columns; ++column) {
      totals.peaks += weight * log_of_any(model.factors[shape.position(component, column, column)]);
    }
  }
  if (regular.weight == 0) return HUGE_VAL;
  return rows * std::max(degenerate.peaks - degenerate.weight * regular.peaks / regular.weight, 0.0);
}

Densities densities_of(const Model& model) {
  const MixtureShape shape = MixtureShape::of(model);
  Densities densities(shape.is_correlated() ? DensityForm::correlated : DensityForm::independent, shape.components,
                      shape.columns);
  for (Index component = 0; component < shape.components; ++component) {
    densities.at(0, component) =
        shape.is_correlated() ? log_peak(model, shape, component) : log_of_any(model.weights[component]);
    Index slot = 1 + shape.columns;
    for (Index column = 0; column < shape.columns; ++column) {
      const double mean = model.means[component * shape.columns + column];
      if (!shape.is_correlated()) {
        densities.set_gaussian(component, column, mean, model.factors[shape.position(component, column, column)]);
        continue;
      }
      densities.at(1 + column, component) = mean;
      for (Index row = 0; row <= column; ++row) {
        densities.at(slot++, component) = root_of_half * model.factors[shape.position(component, row, column)];
      }
    }
  }
  return densities;
}

MomentPass pass_for(const Model& model) {
  const MixtureShape shape = MixtureShape::of(model);
  MomentPass pass{shape.is_correlated(), static_cast<int>(shape.components), static_cast<int>(shape.columns)};
  pass.peaks.resize(round_up(shape.components, gaussian_group));
  for (Index component = 0; component < shape.components; ++component)
    pass.peaks[component] = log_peak(model, shape, component);
  set_origins(pass, model.means, Scalar::float64);
  pass.means = pass.origins;
  const auto factor = [&](Index component, Index column) {
    return root_of_half * model.factors[shape.position(component, column, column)];
  };
  pass.factors =
      pass.correlated ? whitening_matrices(model, shape) : by_column(shape.components, shape.columns, factor);
  return pass;
}

void set_origins(MomentPass& pass, std::span<const double> means, Scalar type) {
  pass.origins = by_column(pass.components, pass.columns, [&](Index component, Index column) {
    const double mean = means[component * pass.columns + column];
    return type == Scalar::float32 ? static_cast<float>(mean) : mean;
  });
}

}  // namespace orefold::mixture
