#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <span>

namespace orefold {

/// Writes `convert(value)` for each value, in ascending order. No result may occur twice. `out` may be `values`.
template <class Convert>
void sort_distinct(std::span<const std::int32_t> values, const Convert& convert, std::int32_t* out) {
  constexpr std::size_t most_ranked = 48;
  constexpr std::size_t step = 8;
  using Lanes [[gnu::vector_size(16)]] = std::int32_t;
  const std::size_t size = values.size();
  if (size > most_ranked) return std::sort(out, std::ranges::transform(values, out, convert).out);
  // Counting the smaller values takes more comparisons than moving them would, but they are vectors and not branches.
  std::array<std::int32_t, most_ranked> given;
  std::array<std::int32_t, most_ranked> ranks;
  std::ranges::transform(values, given.begin(), convert);
  for (std::size_t first = 0; first < size; first += step) {
    const auto at = [&](std::size_t lane) { return given[std::min(first + lane, size - 1)]; };
    const Lanes low{at(0), at(1), at(2), at(3)};
    const Lanes high{at(4), at(5), at(6), at(7)};
    std::array<Lanes, 2> smaller{};
    for (const std::int32_t other : std::span(given).first(size)) {
      smaller[0] -= other < low;  // A true lane is -1.
      smaller[1] -= other < high;
    }
    std::memcpy(&ranks[first], smaller.data(), sizeof smaller);
  }
  for (std::size_t position = 0; position < size; ++position) out[ranks[position]] = given[position];
}

}  // namespace orefold
