#pragma once

// Hamerly's (2010) bounds take one float per row here, which is written only when the row is searched.
//
// A search proves that every other centre is farther than the row's own by some gap. Moving the centres closes that
// gap by at most the own centre's step plus the longest other step. `travel` sums this for each cluster, so the label
// holds as long as the row's margin, its gap plus the travel at the time, exceeds the travel now.

#include <vector>

#include "kernels/filter_bound.hpp"
#include "mining/kmeans/centres.hpp"

namespace orefold::kmeans {

/// How far the centres have moved since the rows' margins began to be kept.
struct Drift {
  Drift(Centres start, double scale)
      : centres(std::move(start)), scale(scale), steps(centres.count()), travel(centres.count()) {}

  /// Returns whether margins that were measured under this drift still hold for these centres.
  bool applies_to(const Centres& next, double next_scale) const {
    return next.count() == centres.count() && next_scale == scale;
  }

  Drift moved_to(const Centres& next) const;

  /// Counts a move of the centres, and leaves `centres` as they are.
  void advance(std::span<const double> squared_steps);

  Centres centres;
  double scale;
  std::vector<double> steps;  ///< Has the length of each centre's last move, in scaled units.
  std::vector<float> travel;  ///< It is in scaled units, and rounded up.
};

/// Returns the square of the distance that each centre has moved.
std::vector<double> squared_steps(const Points& from, const Points& to);

OREFOLD_SHARED bool label_holds(float margin, float travel) {
  return margin > travel;
}

}  // namespace orefold::kmeans
