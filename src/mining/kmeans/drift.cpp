#include "mining/kmeans/drift.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/distance.hpp"

namespace orefold::kmeans {

Drift Drift::moved_to(const Points& next) const {
  const Index count = next.count();
  std::vector<double> steps(count);
  for (Index centre = 0; centre < count; ++centre) {
    steps[centre] = scale * std::sqrt(squared_distance(centres[centre].data(), next[centre].data(), next.columns));
  }
  const Index fastest = std::ranges::max_element(steps) - steps.begin();
  double runner_up = 0;
  for (Index centre = 0; centre < count; ++centre) {
    if (centre != fastest) runner_up = std::max(runner_up, steps[centre]);
  }
  constexpr double underflowed_step = 0x1p-100;  // The most that a step whose square is lost can be.
  Drift moved(next, scale);
  for (Index centre = 0; centre < count; ++centre) {
    const double closing = steps[centre] + (centre == fastest ? runner_up : steps[fastest]) + underflowed_step;
    moved.travel[centre] = static_cast<float>((travel[centre] + closing) * (1 + 0x1p-20));
  }
  return moved;
}

}  // namespace orefold::kmeans
