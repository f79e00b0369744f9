#pragma once

#include <span>

#include "core/context.hpp"
#include "core/host_array.hpp"
#include "data/baskets/vocabulary.hpp"

namespace orefold::itemsets {

using ItemSpan = std::span<const Item>;

/// Holds itemsets of one length with their counts, in lexicographic order.
struct Level {
  Index length = 0;
  HostArray<Item> items{};
  HostArray<Index> counts{};

  Index size() const { return counts.size(); }
  ItemSpan operator[](Index row) const { return {items.data() + row * length, static_cast<std::size_t>(length)}; }

  void resize(Budget& budget, Index rows) {
    items.resize(budget, rows * length, "the frequent itemsets");
    counts.resize(budget, rows, "the frequent itemsets");
  }
};

/// This hash index finds the first row of a level that starts with given items.
class LevelIndex {
 public:
  static constexpr Index absent = -1;

  /// Indexes the first `width` items of each row. The level must outlive the index.
  LevelIndex(Context& context, const Level& level, Index width);

  Index find(ItemSpan start) const;

 private:
  const Level* level_;
  HostArray<std::uint64_t> slots_;  // A slot has the top bits of a hash, above a row number plus one.
};

}  // namespace orefold::itemsets
