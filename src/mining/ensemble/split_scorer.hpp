#pragma once

// Both devices score splits with this arithmetic, so that they choose the same ones.

#include "mining/ensemble/split_search.hpp"

namespace orefold::ensemble {

/// Converts an integer below 2^51 in magnitude. Unlike a cast, this vectorises without AVX-512.
OREFOLD_SHARED double as_double(Index value) {
  constexpr double rounder = 0x1.8p52;
  return bits_as<double>(value + bits_as<Index>(rounder)) - rounder;
}

/// Scores the splits of one node. A score is twice the fall in the loss that Newton steps in the children promise.
struct SplitScorer {
  double gradient;
  double hessian;
  double rows;
  double l2;
  double least_hessian;
  double least_rows;
  Bounds bounds;
  double unsplit_score = score_of_step(gradient, hessian + l2, bounds.clamp(-gradient / (hessian + l2)));

  static SplitScorer of(const SplitRules& rules, const SearchedNode& node) {
    return {as_double(node.sums.gradient),
            as_double(node.sums.hessian),
            as_double(node.sums.rows),
            rules.l2,
            rules.least_hessian,
            rules.least_rows,
            node.bounds};
  }

  OREFOLD_SHARED static double score_of_step(double gradient, double curvature, double step) {
    return -step * (2 * gradient + curvature * step);
  }

  /// Returns a split's gain over the unsplit node, or -1 if it is not allowed. Unless `is_bounded`, the bounds and
  /// `sign` must not matter.
  template <bool is_bounded>
  OREFOLD_SHARED double gain(const Sums& left, double sign = 0) const {
    const double left_gradient = as_double(left.gradient);
    const double left_hessian = as_double(left.hessian);
    const double left_rows = as_double(left.rows);
    const double right_gradient = gradient - left_gradient;
    const double right_hessian = hessian - left_hessian;
    const double left_curvature = left_hessian + l2;
    const double right_curvature = right_hessian + l2;
    bool is_allowed = (left_rows >= least_rows) & (rows - left_rows >= least_rows) & (left_hessian >= least_hessian) &
                      (right_hessian >= least_hessian);
    double both = 0;
    if constexpr (is_bounded) {
      const double left_step = bounds.clamp(-left_gradient / left_curvature);
      const double right_step = bounds.clamp(-right_gradient / right_curvature);
      is_allowed &= sign * left_step <= sign * right_step;
      both = score_of_step(left_gradient, left_curvature, left_step) +
             score_of_step(right_gradient, right_curvature, right_step) - unsplit_score;
    } else {
      both = (left_gradient * left_gradient * right_curvature + right_gradient * right_gradient * left_curvature) /
                 (left_curvature * right_curvature) -
             unsplit_score;
    }
    return is_allowed ? both : -1;
  }
};

/// Returns the gain that a split must exceed. Rounding alone makes equal rows differ, with a variance of at most a
/// quarter of a unit for each.
inline double noise_gain(const SplitRules& rules, const Sums& node) {
  constexpr double noise_factor = 8;
  const double step = rules.value_of(node);
  return noise_factor * (1 + step * step) * as_double(node.rows) / as_double(node.hessian);
}

/// Describes a split that sends a column's bins up to `bin` to the left.
struct Threshold {
  double gain;
  Index column;
  Index bin;
  Sums left;
  bool has_missing;
  bool missing_goes_left;
  std::uint8_t unused[6] = {};  ///< Without padding, every byte that comes from the GPU has been written.

  /// If the node has no missing values, later ones go to the larger child.
  Split split(const HistogramLayout& layout, const Sums& node) const {
    Split result{gain, static_cast<std::int32_t>(column), BinSet::up_to(bin), left};
    if (has_missing ? missing_goes_left : 2 * left.rows > node.rows) result.left_bins.add(layout.missing_bins[column]);
    return result;
  }
};

}  // namespace orefold::ensemble
