#include "mining/mixture/rounding.hpp"

#include <algorithm>
#include <numbers>

namespace orefold::mixture {
namespace {

/// Returns the mean log-density of rows under their own components, up to a constant. A covariance exceeds that of its
/// rows by the regularisation.
double mean_log_density(const Model& model, double regularisation) {
  const MixtureShape shape = MixtureShape::of(model);
  double total = 0;
  for (Index component = 0; component < shape.components; ++component) {
    for (Index column = 0; column < shape.columns; ++column) {
      const double* factors = &model.factors[shape.position(component, column, column)];
      double precision = 0;
      for (Index other = 0; other < (shape.is_correlated() ? shape.columns - column : 1); ++other)
        precision += factors[other] * factors[other];
      total += model.weights[component] * (log_of_any(factors[0]) + regularisation * precision / 2);
    }
  }
  return total;
}

}  // namespace

std::vector<double> rounding_steps(const Points& rows) {
  std::vector<double> steps(rows.columns);
  std::vector<double> sorted(rows.count());
  for (Index column = 0; column < rows.columns; ++column) {
    for (Index row = 0; row < rows.count(); ++row) sorted[row] = rows[row][column];
    std::ranges::sort(sorted);
    std::vector<double> gaps;
    for (Index row = 1; row < rows.count(); ++row) {
      if (sorted[row] > sorted[row - 1]) gaps.push_back(sorted[row] - sorted[row - 1]);
    }
    if (gaps.empty() || std::ssize(gaps) + 1 == rows.count()) continue;
    // Where values repeat, the lower quartile passes over a few that lie between steps, such as a filled-in mean.
    const auto chosen = gaps.begin() + (2 * std::ssize(gaps) < rows.count() ? std::ssize(gaps) / 4 : 0);
    std::ranges::nth_element(gaps, chosen);
    steps[column] = *chosen;
  }
  return steps;
}

Points dequantized(Points rows, std::span<const double> steps, const RandomStream& random) {
  for (Index row = 0; row < rows.count(); ++row) {
    for (Index column = 0; column < rows.columns; ++column) {
      const double shift = steps[column] * (random.uniform(row * rows.columns + column) - 0.5);
      rows[row][column] = std::clamp(rows[row][column] + shift, -max_value, max_value);
    }
  }
  return rows;
}

Model smoothed(Context& context, Model model, std::span<const double> steps) {
  const MixtureShape shape = MixtureShape::of(model);
  const double part = shape.covariance == Covariance::spherical ? 1 / static_cast<double>(shape.columns) : 1;
  for (Index component = 0; component < (shape.covariance == Covariance::tied ? 1 : shape.components); ++component) {
    for (Index column = 0; column < shape.columns; ++column) {
      model.covariances[shape.position(component, column, column)] +=
          part * steps[column] * steps[column] * std::numbers::inv_pi / 2;
    }
  }
  if (auto factors = inverse_cholesky(context, shape, model.covariances)) model.factors = std::move(*factors);
  return model;
}

double smoothing_loss(const Model& fitted, const Model& smooth, double regularisation) {
  return mean_log_density(fitted, regularisation) - mean_log_density(smooth, regularisation);
}

}  // namespace orefold::mixture
