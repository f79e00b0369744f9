#pragma once

// This distance decides every label. Its order of operations is fixed: column j goes to partial sum j % 4, and the four
// are added pairwise. So a vector of four gives the same bits as the scalar code.

#include "core/shared.hpp"

namespace orefold {

inline constexpr int distance_lanes = 4;

template <class Real>
OREFOLD_SHARED Real add_squared_difference(Real sum, Real first, Real second) {
  const Real difference = first - second;
  return sum + difference * difference;
}

template <class Real>
OREFOLD_SHARED Real join_lanes(Real lane0, Real lane1, Real lane2, Real lane3) {
  return (lane0 + lane1) + (lane2 + lane3);
}

/// `centre_stride` is the step between the centre's columns.
template <class T, class Other>
OREFOLD_SHARED double squared_distance(const T* row, const Other* centre, Index columns, Index centre_stride = 1) {
  double sums[distance_lanes] = {};
  Index first = 0;
  for (; first + distance_lanes <= columns; first += distance_lanes) {
    for (int lane = 0; lane < distance_lanes; ++lane) {
      const Index column = first + lane;
      sums[lane] = add_squared_difference<double>(sums[lane], row[column], centre[column * centre_stride]);
    }
  }
  for (int lane = 0; lane < distance_lanes - 1; ++lane) {
    const Index column = first + lane;
    if (column >= columns) continue;
    sums[lane] = add_squared_difference<double>(sums[lane], row[column], centre[column * centre_stride]);
  }
  return join_lanes(sums[0], sums[1], sums[2], sums[3]);
}

}  // namespace orefold
