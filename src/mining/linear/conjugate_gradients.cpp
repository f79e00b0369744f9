// Solves the normal equations by conjugate gradients (Hestenes and Stiefel, 1952), for all the targets in each pass.

#include "mining/linear/conjugate_gradients.hpp"

#include <cmath>

#include "mining/linear/scatter.hpp"
#include "mining/linear/slopes.hpp"

namespace orefold::linear {
namespace {

/// Past the accuracy of its sums, the iteration would drift into the null space.
constexpr double least_tolerance = 1e-10;

/// The iteration for one target.
class TargetIteration {
 public:
  /// Without a penalty there is no preconditioner, which would spoil the choice of the least coefficients.
  TargetIteration(std::span<const double> right_side, std::span<const double> diagonal, double alpha, double tolerance)
      : diagonal_(diagonal),
        alpha_(alpha),
        coefficients_(right_side.size()),
        residual_(right_side.begin(), right_side.end()),
        direction_(right_side.size()) {
    turn();
    goal_ = tolerance * tolerance * size_;
  }

  bool is_done() const { return size_ <= goal_; }
  const std::vector<double>& coefficients() const { return coefficients_; }
  const std::vector<double>& direction() const { return direction_; }

  /// Takes the product of the cross products with the direction.
  void advance(std::span<double> product) {
    add_multiple(product, alpha_, direction_);
    const double curvature = dot_of(direction_, product);
    if (!(curvature > 0)) size_ = 0;
    if (is_done()) return;
    add_multiple(coefficients_, size_ / curvature, direction_);
    add_multiple(residual_, -size_ / curvature, product);
    turn();
  }

 private:
  void turn() {
    std::vector<double> scaled = residual_;
    for (std::size_t at = 0; at < scaled.size() && alpha_ > 0; ++at) scaled[at] /= diagonal_[at] + alpha_;
    const double size = dot_of(scaled, residual_);
    if (size_ > 0) add_multiple(scaled, size / size_, direction_);
    direction_ = std::move(scaled);
    size_ = size;
  }

  std::span<const double> diagonal_;
  double alpha_;
  std::vector<double> coefficients_;
  std::vector<double> residual_;
  std::vector<double> direction_;
  double size_ = 0;  // This is the residual's squared length, in the preconditioner's norm.
  double goal_ = 0;
};

Points target_directions(Index features, Index targets) {
  Points directions = zero_matrix(targets, features + targets);
  for (Index target = 0; target < targets; ++target) directions[target][features + target] = 1;
  return directions;
}

}  // namespace

void solve_by_conjugate_gradients(Dataset& data, const ValueRange& value_range, const LeastSquaresOptions& options,
                                  LeastSquaresFit& fit) {
  const Index features = data.width();
  const Index targets = data.target_count();
  const Reservation held = data.context().budget(host).reserve(96 * features * targets, "the coefficients");
  const std::vector<Moments> moments = column_moments(data, value_range, true);
  const SlopeSummer summer(data, moments);
  std::vector<double> origin(features + targets);
  std::vector<double> diagonal(features);
  const Points picks = target_directions(features, targets);
  if (options.fit_intercept) std::ranges::copy(scatter_along(data, origin, picks).mean, origin.begin() + features);
  const Points squares = gram_of(data, {projection_onto(features, origin, picks)});
  for (Index at = 0; const auto& [weight, mean, variance] : moments) {
    origin[at] = options.fit_intercept ? mean : 0;
    diagonal[at++] = weight * (variance + (options.fit_intercept ? 0 : mean * mean));
  }
  const Points right_sides = times_cross_products(summer, origin, picks, std::ranges::max(squares.values));
  std::vector<TargetIteration> iterations;
  iterations.reserve(targets);
  for (Index target = 0; target < targets; ++target) {
    const double alpha = options.alpha[std::min(target, std::ssize(options.alpha) - 1)];
    iterations.emplace_back(right_sides[target], diagonal, alpha,
                            std::max(options.iterative_tolerance, least_tolerance));
  }
  data.context().begin_stage("Solving", 1);
  const auto are_done = [&] { return std::ranges::all_of(iterations, &TargetIteration::is_done); };
  for (; !are_done() && fit.iterations < options.max_iterations; ++fit.iterations) {
    Points directions{features};
    for (const TargetIteration& each : iterations) directions.append(each.direction());
    Points products = times_cross_products(summer, std::span(origin).first(features), directions);
    for (Index target = 0; target < targets; ++target) iterations[target].advance(products[target]);
  }
  fit.has_converged = are_done();
  for (Index target = 0; const TargetIteration& each : iterations) {
    const std::vector<double>& own = each.coefficients();
    fit.model.coefficients.insert(fit.model.coefficients.end(), own.begin(), own.end());
    fit.model.intercepts.push_back(origin[features + target++] - dot_of(own, origin));
  }
}

}  // namespace orefold::linear
