#pragma once

// A node of the depth-first search holds the baskets that have an itemset, in one of two forms, and the items that are
// frequent in them. The first of those are its branches: branch b adds item b, and may go on to add any before it. The
// items after b are its guards. Other branches add those, so they only tell whether a set is closed or maximal.

#include <vector>

#include "data/baskets/store.hpp"
#include "kernels/bitmaps.hpp"
#include "mining/itemsets/level.hpp"

namespace orefold::itemsets {

/// Holds the itemset of a node, as codes.
struct SearchPath {
  std::vector<Item> chosen;
  /// These are perfect extensions: all the node's baskets have them, so they are never searched.
  std::vector<Item> implied;
};

/// Represents a node of dense baskets, with a bitmap for each item.
struct BitmapNode {
  Index branches = 0;
  Index words = 0;
  HostArray<Bitmap> items{};
  HostArray<Bits> memory{};  ///< A guard's words may be an ancestor's, and so have baskets that the node lacks.

  Bitmaps part(Index first, Index last) const { return {items.data() + first, last - first, words}; }
};

/// Represents a node of sparse baskets, with the items of each basket and the baskets of each item. Items are numbered
/// within the node, in the order of their codes. A basket of one item adds nothing to the counts already known, and is
/// left out.
struct ListNode {
  /// Describes one item of the node.
  struct ItemOccurrences {
    Item code;
    std::uint32_t count;
    Index first;  ///< The item's occurrences are those from `first` up to `last`.
    Index last;
  };

  Index branches = 0;
  HostArray<ItemOccurrences> items{};
  Entries baskets{};  ///< A basket may end with numbers that are higher than any item's.
  HostArray<std::uint32_t> occurrences{};
  HostArray<Index> own_starts{};
  HostArray<Item> own_items{};

  /// Only the root has these: the frequent pairs that its first `paired` items start, if a pass has counted them.
  const Level* pairs = nullptr;
  Item paired = 0;
};

/// Returns whether bitmaps would be faster than lists, for a node with this many baskets and branches, whose counts sum
/// to `entries`.
inline bool suits_bitmaps(Index baskets, Index branches, Index entries) {
  if (4 * entries / branches >= baskets) return true;
  const auto squared = [](Index value) { return static_cast<double>(value) * static_cast<double>(value); };
  const double bitmaps = squared(branches) * (1 + 0.15 * static_cast<double>(bitmap_words(baskets)));
  const double lists = 12.0 * static_cast<double>(entries) + squared(entries) / static_cast<double>(baskets);
  return bitmaps <= lists + 60.0 * static_cast<double>(branches);
}

}  // namespace orefold::itemsets
