#pragma once

// Sorting on the host, for what does not fit a record: rows of any length, and short lists.

#include <algorithm>
#include <array>
#include <functional>
#include <span>

#include "core/context.hpp"

namespace orefold {

/// Stands for something that is being put in order.
struct Ranked {
  std::uint64_t key;
  const void* thing;
};

/// One word of a thing's key. Word 0 is the most significant.
using KeyWord = std::function<std::uint64_t(const void* thing, Index word)>;

/// Sorts by keys of `words` words. Each `key` must be word 0; the others are fetched only to break ties.
void order_by_key(Context& context, std::span<Ranked> all, Index words, const KeyWord& key_word);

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
