#pragma once

// This finds the columns of numbers that hold only two values. Such a column is Bernoulli, and no Gaussian fits it.

#include <span>
#include <vector>

#include "engine/statistics/class_sums.hpp"

namespace orefold {

/// Returns each column's least and greatest value, as [column][2], or NaN if it has others or is categorical. The least
/// is below the greatest only if there are two. `sums` cover these rows and any before them, and `earlier` is what this
/// function returned for those before.
std::vector<double> find_two_values(Dataset& data, const ClassSums& sums, std::span<const double> earlier = {});

/// Finds the least and the greatest value of some columns, among the rows that have weight.
struct RangePass {
  static constexpr auto name = "classes.range";

  std::vector<Index> columns;

  /// Each column has the minimum of its values' keys, and then that of their negatives.
  Reduction reduction(Index /*columns*/) const { return Reduction::of(Minima(2 * std::ssize(columns), "ranges")); }
  static Index work_per_value() { return 4; }
  static void fields(auto& self, auto&& visit) { visit("columns", self.columns); }
};

std::unique_ptr<Step> cpu_step(const RangePass& pass, Shard& shard);
std::unique_ptr<Step> cuda_step(const RangePass& pass, Shard& shard);

}  // namespace orefold
