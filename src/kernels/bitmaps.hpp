#pragma once

// Sets of rows as bitmaps, and the CPU's loops over them.

#include <cstdint>

#include "core/shared.hpp"

namespace orefold {

using Bits = std::uint64_t;

/// The words of a bitmap of so many rows. All but the shortest are whole cache lines.
inline Index bitmap_words(Index rows) {
  const Index words = divide_up(rows, 64);
  return words < 8 ? words : round_up(words, 8);
}

/// The rows that have an item.
struct Bitmap {
  const Bits* words;
  std::uint32_t count;
  std::int32_t item;
};

/// Bitmaps of one length.
struct Bitmaps {
  const Bitmap* all;
  Index size;
  Index words;
};

/// Which of 32 consecutive items are children of a node, and the first such child.
struct ChildMap {
  std::uint32_t items;
  std::int32_t first;
};

/// A prefix tree. Node n stands for items[n], and has the children from children[n] up to children[n + 1]. If they are
/// many, it also has the maps from map_starts[n] up to map_starts[n + 1], of which the last is empty.
struct TreeView {
  static constexpr int overrun = 4;  ///< So many valid items follow the last.

  const std::int32_t* items;
  const std::int32_t* children;
  const std::int32_t* map_starts;
  const ChildMap* maps;
};

/// Up to 64 rows, in two forms.
struct RowGroup {
  const Bits* rows_of;        ///< For each item.
  const Index* starts;        ///< Of each row's items.
  const std::int32_t* items;  ///< Ascending, and followed by `TreeView::overrun` times INT32_MAX.
};

/// A node, and those of 64 rows that have every item on the way to it.
struct Reach {
  Bits rows;
  std::int32_t node;
  std::uint16_t parent;  ///< Its position among those that it came from.
  std::uint16_t count;   ///< Of the rows. Only leaves have it.
};

/// One step from some nodes to those of their children that any row reaches.
struct Descent {
  static constexpr Index usual_size = 1024;

  const Reach* parents;
  Index size;       ///< Becomes the number of parents that were taken.
  Reach* children;  ///< With room for `usual_size` and twice one node's children.
  bool ends_in_leaves;
};

/// Copies the items that come with one item, each with the number of its occurrence.
struct Gathering {
  static constexpr Index overrun = 16;  ///< So many values are read past a row's end, and written past the output's.

  const Index* starts;  ///< Of the rows, whose items ascend.
  const std::int32_t* items;
  const std::uint32_t* occurrences;  ///< The rows that have it.
  Index next;                        ///< Among those. It stops short of `last` if the room runs out.
  Index last;
  std::int32_t item;
  std::int32_t bound;  ///< If it is zero, only the items before are copied. Otherwise all are, and none exceeds it.
  std::int32_t* partners;
  std::uint32_t* owners;
  Index size;
  Index room;
};

struct BitmapKernels {
  /// Lists the intersections of `rows` with `others` that have at least `least` rows, and returns their number. `room`
  /// takes their words, and may be `rows` if there is one other.
  Index (*intersect)(const Bits* rows, const Bitmaps& others, Index least, Bits* room, Bitmap* out);
  /// Whether any of `others` has at least `least` of the rows.
  bool (*any_shares)(const Bits* rows, const Bitmaps& others, Index least);
  /// Whether any of `others` has all the rows.
  bool (*any_covers)(const Bits* rows, const Bitmaps& others);
  /// Writes the bits of `bitmap` that lie in `rows` without the gaps, and pads them to `out_words`.
  void (*squeeze)(const Bits* rows, const Bits* bitmap, Index words, Bits* out, Index out_words);
  /// Returns the number of children.
  Index (*step_down)(const TreeView& tree, const RowGroup& group, Descent& descent);
  void (*gather_partners)(Gathering& gathering);
};

}  // namespace orefold
