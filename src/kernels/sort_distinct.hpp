#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

namespace orefold {

/// Writes `convert(value)` for each value, in ascending order. No result may occur twice. `out` may be `values`.
template <class Convert>
void sort_distinct(std::span<const std::int32_t> values, const Convert& convert, std::int32_t* out) {
  constexpr std::size_t most_ranked = 48;
  constexpr std::size_t step = 8;
  const std::size_t size = values.size();
  if (size > most_ranked) return std::sort(out, std::ranges::transform(values, out, convert).out);
  // Counting the smaller values takes more comparisons than moving them would, but they are vectors and not branches.
  std::array<std::int32_t, most_ranked> given;
  std::array<std::int32_t, most_ranked> ranks;
  for (std::size_t first = 0; first < size; first += step) {
    std::array<std::int32_t, step> own;
    std::array<std::int32_t, step> smaller{};
    for (std::size_t lane = 0; lane < step; ++lane) own[lane] = convert(values[std::min(first + lane, size - 1)]);
    for (const std::int32_t value : values) {
      const std::int32_t other = convert(value);
      for (std::size_t lane = 0; lane < step; ++lane) smaller[lane] += other < own[lane] ? 1 : 0;
    }
    std::ranges::copy(own, &given[first]);
    std::ranges::copy(smaller, &ranks[first]);
  }
  for (std::size_t position = 0; position < size; ++position) out[ranks[position]] = given[position];
}

}  // namespace orefold
