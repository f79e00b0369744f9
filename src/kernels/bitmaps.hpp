#pragma once

// This header declares bitmaps of rows, and the CPU kernels that mine itemsets with them.

#include <cstdint>

#include "core/shared.hpp"

namespace orefold {

using Bits = std::uint64_t;

/// Returns the number of words in a bitmap of `rows` rows. From 8 words on, it is rounded up to whole cache lines.
inline Index bitmap_words(Index rows) {
  const Index words = divide_up(rows, 64);
  return words < 8 ? words : round_up(words, 8);
}

/// Holds the set of rows that have an item, and its size.
struct Bitmap {
  const Bits* words;
  std::uint32_t count;
  std::int32_t item;
};

/// Views an array of bitmaps that have the same length.
struct Bitmaps {
  const Bitmap* all;
  Index size;
  Index words;
};

/// Records which of 32 consecutive items are children of a node, and the first such child.
struct ChildMap {
  std::uint32_t items;
  std::int32_t first;
};

/// Views a prefix tree. Node n stands for items[n], and has the children from children[n] up to children[n + 1]. If
/// they are many, it also has the maps from map_starts[n] up to map_starts[n + 1], of which the last is empty.
struct PrefixTreeView {
  static constexpr int overrun = 4;  ///< This many valid items follow the last, for reads past the end.

  const std::int32_t* items;
  const std::int32_t* children;
  const std::int32_t* map_starts;
  const ChildMap* maps;
};

/// Views up to 64 baskets, both as a bitmap for each item and as a list of items for each basket.
struct BasketGroup {
  const Bits* rows_of;  ///< It has the bitmap of each item.
  const Index* starts;  ///< It has each basket's offset in `items`.
  /// A basket's items ascend, and are followed by `PrefixTreeView::overrun` copies of INT32_MAX.
  const std::int32_t* items;
};

/// Holds a node of the prefix tree, and those of 64 rows that have every item on the path to it.
struct ActiveNode {
  Bits rows;
  std::int32_t node;
  std::uint16_t parent;  ///< This is its parent's position among the parents of the descent.
  std::uint16_t count;   ///< This is the number of rows. Only leaves have it.
};

/// Holds the arguments of one step from some nodes down to those of their children that any row reaches.
struct Descent {
  static constexpr Index usual_size = 1024;

  const ActiveNode* parents;
  Index size;            ///< It counts the parents, and becomes the number that were processed.
  ActiveNode* children;  ///< It has room for `usual_size` nodes and twice one node's children.
  bool ends_in_leaves;
};

/// Holds the arguments and the progress of `gather_partners`, which copies the items that occur with one item, each
/// with the number of its occurrence.
struct GatherState {
  /// This many values are read past a row's end, and written past the output's end.
  static constexpr Index overrun = 16;

  const Index* starts;  ///< It has each row's offset in `items`. A row's items ascend.
  const std::int32_t* items;
  const std::uint32_t* occurrences;  ///< These are the rows that have `item`.
  Index next;  ///< It is the next occurrence to copy, and stops short of `last` if the room runs out.
  Index last;
  std::int32_t item;
  /// If this is zero, only the items before `item` are copied. Otherwise all are copied, and capped at this value.
  std::int32_t bound;
  std::int32_t* partners;
  std::uint32_t* owners;
  Index size;
  Index room;
};

/// Points to the kernels of one instruction set.
struct BitmapKernels {
  /// Lists the intersections of `rows` with `others` that have at least `least` rows, and returns their number. `room`
  /// receives their words, and may be `rows` if there is only one other.
  Index (*intersect)(const Bits* rows, const Bitmaps& others, Index least, Bits* room, Bitmap* out);
  /// Returns whether any of `others` has at least `least` of the rows.
  bool (*any_shares)(const Bits* rows, const Bitmaps& others, Index least);
  /// Returns whether any of `others` has all the rows.
  bool (*any_covers)(const Bits* rows, const Bitmaps& others);
  /// Packs together the bits of `bitmap` that lie in `rows`, and pads them to `out_words`.
  void (*squeeze)(const Bits* rows, const Bits* bitmap, Index words, Bits* out, Index out_words);
  /// Lists the children that any row reaches, and returns their number.
  Index (*step_down)(const PrefixTreeView& tree, const BasketGroup& group, Descent& descent);
  void (*gather_partners)(GatherState& state);
};

}  // namespace orefold
