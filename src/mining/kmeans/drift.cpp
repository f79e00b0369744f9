#include "mining/kmeans/drift.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/distance.hpp"

namespace orefold::kmeans {

Drift Drift::moved_to(const Points& next) const {
  const Index count = next.count();
  Drift moved(next, scale);
  for (Index centre = 0; centre < count; ++centre) {
    moved.steps[centre] =
        scale * std::sqrt(squared_distance(centres[centre].data(), next[centre].data(), next.columns));
  }
  const Index fastest = std::ranges::max_element(moved.steps) - moved.steps.begin();
  double runner_up = 0;
  for (Index centre = 0; centre < count; ++centre) {
    if (centre != fastest) runner_up = std::max(runner_up, moved.steps[centre]);
  }
  for (Index centre = 0; centre < count; ++centre) {
    const double longest_other = centre == fastest ? runner_up : moved.steps[fastest];
    moved.travel[centre] = travel_after(travel[centre], moved.steps[centre] + longest_other);
  }
  return moved;
}

}  // namespace orefold::kmeans
