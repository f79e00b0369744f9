#pragma once

#include "mining/linear/matrices.hpp"
#include "mining/linear/slopes.hpp"

namespace orefold::linear {

/// Up to this many sparse features, summing their cross products takes less time than iterating.
inline constexpr Index most_sparse_for_scatter = 512;

/// The weighted means of some values of each row, and the sums of the products of their deviations from those.
struct Scatter {
  double weight = 0;
  std::vector<double> mean;
  Points matrix;

  /// Returns the sums of products about the means, or else about zero.
  Points products(bool centres) const;
};

/// Throws a LimitError, before any pass, unless there is room to factorise a matrix of this size.
Reservation reserve_matrices(Dataset& data, Index size);

/// Runs the pass, and returns its sums as a whole matrix.
Points gram_of(Dataset& data, const GramPass& pass);

/// Returns the scatter of the features and then of `targets` targets. It takes one pass, or two if a sample of the rows
/// is far from their means.
Scatter scatter_of(Dataset& data, Index targets);

/// Returns the scatter of the rows' dot products with some directions. `mean` is that of the features and targets.
Scatter scatter_along(Dataset& data, std::span<const double> mean, const Points& directions);

/// Returns a map with an output for each direction, and `further` more whose coefficients are zero.
LinearMap projection_onto(Index columns, std::span<const double> origin, const Points& directions, Index further = 0);

/// Returns, for each direction, the weighted sums of the rows' dot products with it times each feature, all about the
/// origin. It takes one pass. `target_squares` is as for `SlopeSummer::sums_of`.
Points times_cross_products(const SlopeSummer& summer, std::span<const double> origin, const Points& directions,
                            double target_squares = 0);

/// Returns each column's median among some of the rows that weigh anything.
std::vector<double> medians_of(const GatheredRows& sample);

}  // namespace orefold::linear
