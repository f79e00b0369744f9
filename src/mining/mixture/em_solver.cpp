#include "mining/mixture/em_solver.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "orefold/error.hpp"

namespace orefold::mixture {
namespace {

/// This is added to each component's weight, as in scikit-learn, so that an empty one keeps its mean.
constexpr double least_weight = 10 * std::numeric_limits<double>::epsilon();

/// Returns a model with equal weights, and one variance everywhere.
Model isotropic_model(const MixtureShape& shape, std::vector<double> means, double factor) {
  Model model{0, {}, shape.covariance, std::vector<double>(shape.components, 1), std::move(means), {}, {}};
  model.factors.resize(shape.size());
  for (Index component = 0; component < shape.components; ++component) {
    for (Index column = 0; column < shape.columns; ++column)
      model.factors[shape.position(component, column, column)] = factor;
  }
  return model;
}

/// Adds one component's part to the covariances, which it may share with others.
void add_covariance(const MixtureShape& shape, Index component, const double* sums, double share,
                    std::vector<double>& covariances) {
  const MomentLayout layout{shape.is_correlated(), shape.columns};
  const double weight = sums[0] + least_weight;
  const auto shift = [&](Index column) { return sums[MomentLayout::of_deviations(column)] / weight; };
  double part = shape.covariance == Covariance::tied ? share : 1;
  if (shape.covariance == Covariance::spherical) part /= static_cast<double>(shape.columns);
  for (Index column = 0; column < shape.columns; ++column) {
    for (Index other = layout.correlated ? 0 : column; other <= column; ++other) {
      const double covariance = sums[layout.of_products(column, other)] / weight - shift(column) * shift(other);
      double& entry = covariances[shape.position(component, column, other)];
      entry += part * (other == column ? std::max(covariance, 0.0) : covariance);
      covariances[shape.position(component, other, column)] = entry;
    }
  }
}

}  // namespace

EmSolver::EmSolver(Dataset& data, const ValueRange& value_range, double regularisation)
    : data_(data), value_range_(value_range), regularisation_(regularisation) {
  // Squares of the values, and their products with small responsibilities and weights, must stay normal numbers.
  constexpr int widest_weights = 52 + 24;
  const bool in_range = value_range.magnitude > 1e-6 && value_range.magnitude < 1e15;
  if (is_float32() && (!in_range || value_range.weights.high - value_range.weights.low > widest_weights)) widen();
}

void EmSolver::widen() {
  Encoding encoding = data_.encoding();
  encoding.widens = true;
  data_.encode(std::move(encoding));
  value_range_ = validate_input(data_);
}

EmResult EmSolver::next(const Model& model) {
  if (is_float32() && !is_safe_in_float32(model)) widen();
  return step(model, std::nullopt);
}

Model EmSolver::from_centres(Covariance covariance, const Points& centres) {
  // Components this narrow leave no responsibility for any but the nearest, and no distance overflows a float.
  const double farthest = std::max(value_range_.magnitude, 1e-100) * std::sqrt(static_cast<double>(centres.columns));
  return step(isotropic_model({covariance, centres.count(), centres.columns}, centres.values, 1e15 / farthest),
              std::nullopt)
      .model;
}

Model EmSolver::from_random_responsibilities(const MixtureShape& shape, const RandomStream& random) {
  return step(isotropic_model(shape, std::vector<double>(shape.components * shape.columns), 1), random).model;
}

EmResult EmSolver::step(const Model& model, const std::optional<RandomStream>& random) {
  const MixtureShape shape = MixtureShape::of(model);
  MomentPass pass = pass_for(model);
  pass.weight_unit = std::ldexp(1, std::min(1 - value_range_.weights.high, 1000));
  pass.shares_at_random = random.has_value();
  pass.random = random.value_or(RandomStream{});
  TileTotals totals;
  const auto moments_about = [&](const Model& origins) {
    set_origins(pass, origins.means, data_.type());
    totals = totals_of(data_.fold(pass), pass.size());
    return maximise(shape, pass, totals.sums);
  };
  Model next = moments_about(model);
  if (has_moved_far(model, next)) next = moments_about(next);

  auto factors = inverse_cholesky(data_.context(), shape, next.covariances);
  if (factors) next.factors = std::move(*factors);
  if (is_float32() && !(factors && is_safe_in_float32(next))) {
    widen();
    return step(model, random);
  }
  if (!factors) {
    throw SingularCovariance(
        "A component's covariance is singular: it has shrunk onto too few distinct rows, or some columns follow from "
        "others. Raise reg_covar, use fewer components, or set standardize.");
  }
  double weight = 0;
  for (Index component = 0; component < shape.components; ++component)
    weight += totals.sums[component * pass.layout().size()];
  return {std::move(next), totals.log_likelihood / weight};
}

Model EmSolver::maximise(const MixtureShape& shape, const MomentPass& pass, std::span<const double> sums) const {
  const Index size = pass.layout().size();
  Model model{0, {}, shape.covariance, std::vector<double>(shape.components), {}, std::vector<double>(shape.size()),
              {}};
  for (Index component = 0; component < shape.components; ++component)
    model.weights[component] = sums[component * size] + least_weight;
  const double total = std::accumulate(model.weights.begin(), model.weights.end(), 0.0);
  const Index stride = round_up(shape.components, gaussian_group);
  for (Index component = 0; component < shape.components; ++component) {
    const double* own = &sums[component * size];
    for (Index column = 0; column < shape.columns; ++column) {
      const double shift = own[MomentLayout::of_deviations(column)] / model.weights[component];
      model.means.push_back(std::clamp(pass.origins[column * stride + component] + shift, -max_value, max_value));
    }
    model.weights[component] /= total;
    add_covariance(shape, component, own, model.weights[component], model.covariances);
  }
  const Index side = shape.is_correlated() ? shape.columns : 1;
  for (Index line = 0; line < shape.size() / side; ++line)
    model.covariances[line * side + line % side] += regularisation_;
  return model;
}

/// Returns whether a mean has moved by so many deviations that its variance, as a difference, has lost its digits.
bool EmSolver::has_moved_far(const Model& from, const Model& to) const {
  const MixtureShape shape = MixtureShape::of(to);
  const double most = is_float32() ? 1e2 : 1e6;
  for (Index index = 0; index < std::ssize(to.means); ++index) {
    const Index column = index % shape.columns;
    const double shift = to.means[index] - from.means[index];
    if (shift * shift > most * to.covariances[shape.position(index / shape.columns, column, column)]) return true;
  }
  return false;
}

bool EmSolver::is_safe_in_float32(const Model& model) const {
  // This limits the variance inflation factor: a variance over what the other columns leave of it.
  constexpr double most_inflation = 1e3;
  const MixtureShape shape = MixtureShape::of(model);
  for (Index index = 0; index < std::ssize(model.means); ++index) {
    const Index column = index % shape.columns;
    const Index diagonal = shape.position(index / shape.columns, column, column);
    const auto factors = std::span(model.factors).subspan(diagonal, shape.is_correlated() ? shape.columns - column : 1);
    const double precision = std::inner_product(factors.begin(), factors.end(), factors.begin(), 0.0);
    const double mean = model.means[index];
    const double farthest = (value_range_.magnitude + std::abs(mean)) * static_cast<double>(shape.columns);
    if (precision > 1e16 || precision < 1e-32 || farthest * farthest * precision > 1e36) return false;
    const double rounding = mean - static_cast<float>(mean);
    if (rounding * rounding * precision > 1e-4 || precision * model.covariances[diagonal] > most_inflation)
      return false;
  }
  return true;
}

}  // namespace orefold::mixture
