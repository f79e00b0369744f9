// Solves the normal equations. They square the condition number, so where that is large a second pass sums the products
// again in a basis in which the features are nearly orthonormal, as CholeskyQR2 does (Fukaya and others, 2014).

#include <cmath>

#include "core/require.hpp"
#include "engine/statistics/features.hpp"
#include "mining/linear/conjugate_gradients.hpp"
#include "mining/linear/driver.hpp"
#include "mining/linear/scatter.hpp"
#include "mining/linear/used_columns.hpp"

namespace orefold::linear {
namespace {

/// Fits some consecutive targets, which have one penalty.
class RidgeSolver {
 public:
  RidgeSolver(Dataset& data, const LeastSquaresOptions& options, const Scatter& scatter, Index first, Index last)
      : data_(data),
        options_(options),
        scatter_(scatter),
        features_(data.width()),
        first_(first),
        alpha_(options.alpha[std::min(first, std::ssize(options.alpha) - 1)]),
        coefficients_(zero_matrix(last - first, features_)),
        squared_residuals_(last - first) {
    if (!solve(scatter.products(options.fit_intercept))) refine();
  }

  void add_to(LeastSquaresFit& fit, Index rows) const {
    fit.rank = root_.rows.count();
    const std::span mean = std::span(scatter_.mean).first(features_);
    for (Index target = 0; target < coefficients_.count(); ++target) {
      const std::span own = coefficients_[target];
      fit.model.coefficients.insert(fit.model.coefficients.end(), own.begin(), own.end());
      const double intercept = scatter_.mean[features_ + first_ + target] - dot_of(own, mean);
      fit.model.intercepts.push_back(options_.fit_intercept ? intercept : 0);
      if (std::ranges::max(options_.alpha) == 0)
        add_standard_errors(fit.standard_errors, squared_residuals_[target], rows);
    }
  }

 private:
  static Points leading_block(const Points& matrix, Index size) {
    Points block{size, {}};
    for (Index row = 0; row < size; ++row) block.append(matrix[row].first(size));
    return block;
  }

  /// Returns whether the solution is accurate.
  bool solve(const Points& products) {
    Points gram = leading_block(products, features_);
    for (Index at = 0; at < features_; ++at) gram[at][at] += alpha_;
    const double cutoff = std::max(alpha_ > 0 ? 0 : options_.tolerance * options_.tolerance, 1e-15);
    root_ = inverse_root(data_.context(), std::move(gram), cutoff, options_.eigensolver);
    bool is_accurate = root_.least >= least_trusted;
    for (Index target = 0; target < coefficients_.count(); ++target) {
      const Index own = features_ + first_ + target;
      const std::vector<double> parts = times(root_.rows, products[own]);
      std::ranges::copy(combination(parts, root_.rows), coefficients_[target].begin());
      squared_residuals_[target] = products[own][own] - dot_of(parts, parts);
      is_accurate &= alpha_ > 0 || squared_residuals_[target] >= least_trusted * products[own][own];
    }
    return is_accurate || root_.rows.count() == 0;
  }

  /// Returns the directions of the nearly orthonormal features, and then those of each target's residual.
  Points refined_directions() const {
    const Index rank = root_.rows.count();
    Points directions = zero_matrix(rank + coefficients_.count(), std::ssize(scatter_.mean));
    for (Index row = 0; row < rank; ++row) std::ranges::copy(root_.rows[row], directions[row].begin());
    for (Index target = 0; target < coefficients_.count(); ++target) {
      add_multiple(directions[rank + target], -1, coefficients_[target]);
      directions[rank + target][features_ + first_ + target] = 1;
    }
    return directions;
  }

  void refine() {
    const Index rank = root_.rows.count();
    const Points products = scatter_along(data_, scatter_.mean, refined_directions()).products(options_.fit_intercept);
    Points gram = leading_block(products, rank);
    for (Index row = 0; row < rank && alpha_ > 0; ++row)
      add_multiple(gram[row], alpha_, times(root_.rows, root_.rows[row]));
    const Points inner = inverse_root(data_.context(), std::move(gram), 1e-15, options_.eigensolver).rows;
    for (Index target = 0; target < coefficients_.count(); ++target) {
      std::vector<double> slopes(products[rank + target].begin(), products[rank + target].begin() + rank);
      add_multiple(slopes, -alpha_, times(root_.rows, coefficients_[target]));
      const std::vector<double> parts = times(inner, slopes);
      add_multiple(coefficients_[target], 1, combination(combination(parts, inner), root_.rows));
      squared_residuals_[target] = products[rank + target][rank + target] - dot_of(parts, parts);
    }
    if (alpha_ == 0) root_.rows = combinations(data_.context(), inner, root_.rows);
  }

  void add_standard_errors(StandardErrors& errors, double squared_residuals, Index rows) const {
    const Index freedom = rows - root_.rows.count() - (options_.fit_intercept ? 1 : 0);
    const double variance = freedom > 0 ? std::max(squared_residuals, 0.0) / static_cast<double>(freedom) : NAN;
    for (Index feature = 0; feature < features_; ++feature) {
      double squares = 0;
      for (Index row = 0; row < root_.rows.count(); ++row)
        squares += root_.rows[row][feature] * root_.rows[row][feature];
      errors.coefficients.push_back(std::sqrt(variance * squares));
    }
    const std::vector<double> parts = times(root_.rows, scatter_.mean);
    const double own = variance * (1 / scatter_.weight + dot_of(parts, parts));
    errors.intercepts.push_back(options_.fit_intercept ? std::sqrt(own) : 0);
  }

  Dataset& data_;
  const LeastSquaresOptions& options_;
  const Scatter& scatter_;
  Index features_;
  Index first_;
  double alpha_;
  InverseRoot root_;
  Points coefficients_;
  std::vector<double> squared_residuals_;
};

}  // namespace

Workload gram_workload(Index columns) {
  return {2, 1 + columns / 4};
}

LeastSquaresFit fit_least_squares(Dataset& data, const LeastSquaresOptions& options) {
  const Index targets = data.target_count();
  require_within("The number of targets", targets, 1, max_columns);
  require_within("tol", options.tolerance, 0, HUGE_VAL);
  for (const double alpha : options.alpha) require_within("alpha", alpha, 0, 1e300);
  if (options.alpha.size() != 1 && std::ssize(options.alpha) != targets)
    throw InputError(message("There are ", options.alpha.size(), " values of alpha, for ", targets, " targets."));
  const Index features = feature_count(options.features.categories, data.raw_width());
  if (data.is_sparse() && features > most_sparse_for_scatter) {
    const UsedColumns used(data, options.features, most_sparse_for_scatter);
    LearntFeatures learnt = learn_features(data, used.narrowed(options.features), false);
    LeastSquaresFit fit{{data.raw_width(), std::move(learnt.features), {}, {}}};
    solve_by_conjugate_gradients(data, learnt.value_range, options, fit);
    fit.model = used.widened(std::move(fit.model));
    return fit;
  }
  const Reservation held = reserve_matrices(data, features + targets);
  LearntFeatures learnt = learn_features(data, options.features, false);
  LeastSquaresFit fit{{data.raw_width(), std::move(learnt.features), {}, {}}};
  const Scatter scatter = scatter_of(data, targets);
  if (options.fit_intercept) fit.mean.assign(scatter.mean.begin(), scatter.mean.begin() + features);
  const Index together = options.alpha.size() == 1 ? targets : 1;
  for (Index first = 0; first < targets; first += together)
    RidgeSolver(data, options, scatter, first, first + together).add_to(fit, learnt.rows);
  const Points products = scatter.products(options.fit_intercept);
  for (Index row = 0; row < features; ++row)
    fit.gram.insert(fit.gram.end(), products[row].begin(), products[row].begin() + features);
  return fit;
}

}  // namespace orefold::linear
