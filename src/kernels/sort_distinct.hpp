#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

namespace orefold {

/// No value may occur twice.
inline void sort_distinct(std::span<std::int32_t> values) {
  constexpr std::size_t most_ranked = 48;
  constexpr std::size_t step = 8;
  if (values.size() > most_ranked) return std::sort(values.begin(), values.end());
  // Counting the smaller values takes more comparisons than moving them would, but they are vectors and not branches.
  std::array<std::int32_t, most_ranked + step> given;
  std::ranges::copy(values, given.begin());
  std::fill_n(given.begin() + values.size(), step, INT32_MAX);
  for (std::size_t first = 0; first < values.size(); first += step) {
    std::array<std::int32_t, step> ranks{};
    for (std::size_t other = 0; other < values.size(); ++other) {
      for (std::size_t lane = 0; lane < step; ++lane) ranks[lane] += given[other] < given[first + lane] ? 1 : 0;
    }
    for (std::size_t lane = 0; lane < std::min(step, values.size() - first); ++lane) {
      values[ranks[lane]] = given[first + lane];
    }
  }
}

}  // namespace orefold
