#pragma once

#include <vector>

#include "kernels/points.hpp"

namespace orefold {

/// A partition of the centres into groups. Each row keeps one lower bound for each group, as in Yinyang k-means.
struct CentreGroups {
  /// Returns how many groups repay the cost of their bounds, in a search that runs repeatedly.
  static int count_for(const Points& centres);

  /// Groups centres that are equally far from the middle of them all. The far ones belong to small clusters: they
  /// take the longest steps, and would spoil every bound if they were spread over all groups.
  CentreGroups(const Points& centres, int count);

  int count() const { return static_cast<int>(travel.size()); }

  /// Adds each group's longest step to its travel.
  void advance(const std::vector<double>& steps);

  Index size;                ///< Every group but the last has this size, a multiple of filter_group.
  std::vector<Label> order;  ///< Lists the centres, group after group.
  std::vector<int> group_of;
  std::vector<float> travel;  ///< Sums each group's longest steps, in scaled units, rounded up.
};

}  // namespace orefold
