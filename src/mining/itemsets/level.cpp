#include "mining/itemsets/level.hpp"

#include <atomic>
#include <bit>

#include "core/random.hpp"

namespace orefold::itemsets {
namespace {

constexpr std::uint64_t row_mask = (std::uint64_t{1} << 40) - 1;

std::uint64_t hash_of_set(ItemSpan items) {
  std::uint64_t hash = 0;
  for (const Item item : items) hash = (hash + item) * 0x9E3779B97F4A7C15U;
  return scramble(hash);
}

/// Compares in a loop, because itemsets are too short to repay a call of memcmp.
bool starts_with(ItemSpan items, ItemSpan start) {
  Item differences = 0;
  for (std::size_t position = 0; position < start.size(); ++position) differences |= items[position] ^ start[position];
  return differences == 0;
}

}  // namespace

LevelIndex::LevelIndex(Context& context, const Level& level, Index width)
    : level_(&level),
      slots_(context.budget(host), static_cast<Index>(std::bit_ceil<std::uint64_t>(level.size() * 3 / 2 + 1)),
             "an index of the frequent itemsets") {
  context.for_ranges(slots_.size(), 4,
                     [&](Index first, Index last) { std::fill(&slots_[first], &slots_[0] + last, 0); });
  context.for_ranges(level.size(), 128, [&](Index first, Index last) {
    for (Index row = first; row < last; ++row) {
      const ItemSpan start = level[row].first(width);
      if (row > 0 && starts_with(level[row - 1], start)) continue;
      const std::uint64_t hash = hash_of_set(start);
      for (std::uint64_t position = hash;; ++position) {
        std::uint64_t empty = 0;
        const std::atomic_ref slot(slots_[static_cast<Index>(position & (slots_.size() - 1))]);
        if (slot.compare_exchange_strong(empty, (hash & ~row_mask) | (row + 1), std::memory_order_relaxed)) break;
      }
    }
  });
}

Index LevelIndex::find(ItemSpan start) const {
  const std::uint64_t hash = hash_of_set(start);
  for (std::uint64_t position = hash;; ++position) {
    const std::uint64_t slot = slots_[static_cast<Index>(position & (slots_.size() - 1))];
    if (slot == 0) return absent;
    const auto row = static_cast<Index>(slot & row_mask) - 1;
    if ((slot ^ hash) <= row_mask && starts_with((*level_)[row], start)) return row;
  }
}

}  // namespace orefold::itemsets
