#pragma once

#include <vector>

#include "kernels/points.hpp"

namespace orefold {

/// Centres in groups, each with one bound per row.
struct CentreGroups {
  /// How many groups are worth their bounds, for a search that runs again and again.
  static int count_for(const Points& centres);

  /// Groups centres that are equally far from the middle of them all. The far ones belong to small clusters: they
  /// take the longest steps, and would spoil every bound if they were spread over all groups.
  CentreGroups(const Points& centres, int count);

  int count() const { return static_cast<int>(travel.size()); }

  /// Adds each group's longest step to its travel.
  void advance(const std::vector<double>& steps);

  Index size;                ///< Of each group but the last; a multiple of filter_group.
  std::vector<Label> order;  ///< The centres, group after group.
  std::vector<int> group_of;
  std::vector<float> travel;  ///< In scaled units, rounded up.
};

}  // namespace orefold
