#include "kernels/centre_groups.hpp"

#include <algorithm>
#include <numeric>

#include "kernels/cpu/kernels.hpp"
#include "kernels/distance.hpp"
#include "kernels/filter_bound.hpp"

namespace orefold {
namespace {

Index size_for(Index centres, Index groups) {
  return round_up(divide_up(centres, groups), filter_group);
}

std::vector<double> distances_from_mean(const Points& centres) {
  std::vector<double> mean(centres.columns);
  for (Index centre = 0; centre < centres.count(); ++centre) {
    for (Index column = 0; column < centres.columns; ++column) mean[column] += centres[centre][column];
  }
  for (double& value : mean) value /= static_cast<double>(centres.count());
  std::vector<double> distances(centres.count());
  for (Index centre = 0; centre < centres.count(); ++centre) {
    distances[centre] = squared_distance(centres[centre].data(), mean.data(), centres.columns);
  }
  return distances;
}

}  // namespace

int CentreGroups::count_for(const Points& centres) {
  // Gathering a row for a group costs as much as a few centres, and the bounds should stay smaller than the row.
  constexpr Index smallest_group = 42;
  const Index most = std::min<Index>(centres.columns / 2, 64);
  return static_cast<int>(std::clamp<Index>(centres.count() / smallest_group, 1, std::max<Index>(most, 1)));
}

CentreGroups::CentreGroups(const Points& centres, int count)
    : size(size_for(centres.count(), count)),
      order(centres.count()),
      group_of(centres.count()),
      travel(divide_up(centres.count(), size)) {
  std::iota(order.begin(), order.end(), 0);
  if (count == 1) return;
  const std::vector<double> distances = distances_from_mean(centres);
  std::ranges::sort(order, {}, [&](Label centre) { return distances[centre]; });
  for (Index position = 0; position < centres.count(); ++position)
    group_of[order[position]] = static_cast<int>(position / size);
}

void CentreGroups::advance(const std::vector<double>& steps) {
  std::vector<double> longest(count());
  for (std::size_t centre = 0; centre < steps.size(); ++centre) {
    longest[group_of[centre]] = std::max(longest[group_of[centre]], steps[centre]);
  }
  std::ranges::transform(travel, longest, travel.begin(), travel_after);
}

}  // namespace orefold
