#include "mining/kmeans/drift.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/distance.hpp"

namespace orefold::kmeans {

std::vector<double> squared_steps(const Points& from, const Points& to) {
  std::vector<double> squares(to.count());
  for (Index centre = 0; centre < to.count(); ++centre) {
    squares[centre] = squared_distance(from[centre].data(), to[centre].data(), to.columns);
  }
  return squares;
}

Drift Drift::moved_to(const Centres& next) const {
  Drift moved(next, scale);
  moved.travel = travel;
  moved.advance(next.are_shared_with(centres) ? std::vector<double>(next.count()) : squared_steps(centres, next));
  return moved;
}

void Drift::advance(std::span<const double> squared_steps) {
  const Index count = std::ssize(steps);
  std::ranges::transform(squared_steps, steps.begin(), [&](double square) { return scale * std::sqrt(square); });
  const Index fastest = std::ranges::max_element(steps) - steps.begin();
  double runner_up = 0;
  for (Index centre = 0; centre < count; ++centre) {
    if (centre != fastest) runner_up = std::max(runner_up, steps[centre]);
  }
  for (Index centre = 0; centre < count; ++centre) {
    const double longest_other = centre == fastest ? runner_up : steps[fastest];
    travel[centre] = travel_after(travel[centre], steps[centre] + longest_other);
  }
}

}  // namespace orefold::kmeans
