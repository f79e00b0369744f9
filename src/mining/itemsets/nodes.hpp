#pragma once

// A node of the depth-first search holds the baskets that have an itemset, in one of two forms, and the items that are
// frequent in them. The first of those are its branches: branch b adds item b, and may go on to add any before it. The
// items after b are its guards. Other branches add those, so they only tell whether a set is closed or maximal.

#include <vector>

#include "data/baskets/store.hpp"
#include "kernels/bitmaps.hpp"
#include "mining/itemsets/level.hpp"

namespace orefold::itemsets {

/// The itemset of a node, as codes.
struct Path {
  std::vector<Item> chosen;
  std::vector<Item> implied;  ///< All the node's baskets have these, so they are never searched.
};

/// For dense baskets: a bitmap for each item.
struct BitmapNode {
  Index branches = 0;
  Index words = 0;
  HostArray<Bitmap> items{};
  HostArray<Bits> memory{};  ///< A guard's words may be an ancestor's, and so have baskets that the node lacks.

  Bitmaps part(Index first, Index last) const { return {items.data() + first, last - first, words}; }
};

/// For sparse baskets: the items of each, and the baskets of each item. Items are numbered within the node, in the
/// order of their codes. A basket of one item tells nothing more than the counts, and is left out.
struct ListNode {
  struct Column {
    Item code;
    std::uint32_t count;
    Index first;  ///< Of its occurrences.
    Index last;
  };

  Index branches = 0;
  HostArray<Column> items{};
  BasketRows baskets{};  ///< They may go on with higher numbers than any item has.
  HostArray<std::uint32_t> occurrences{};
  HostArray<Index> own_starts{};
  HostArray<Item> own_items{};

  /// Only the root has these: the frequent pairs that its first `paired` items start, if a pass has counted them.
  const Level* pairs = nullptr;
  Item paired = 0;
};

/// Whether bitmaps would be faster, for a node with this many baskets and branches, whose counts sum to `entries`.
inline bool suits_bitmaps(Index baskets, Index branches, Index entries) {
  if (4 * entries / branches >= baskets) return true;
  const auto squared = [](Index value) { return static_cast<double>(value) * static_cast<double>(value); };
  const double bitmaps = squared(branches) * (1 + 0.15 * static_cast<double>(bitmap_words(baskets)));
  const double lists = 12.0 * static_cast<double>(entries) + squared(entries) / static_cast<double>(baskets);
  return bitmaps <= lists + 60.0 * static_cast<double>(branches);
}

}  // namespace orefold::itemsets
