#pragma once

// A node may search a random sample of the columns. Its draws depend only on the seed and on its path.

#include "kernels/shuffle.hpp"

namespace orefold::tree {

/// Orders a node's columns, for ties between their splits. It goes round them from `first`, in either direction.
struct ColumnOrder {
  std::int32_t columns = INT32_MAX;
  std::int32_t first = 0;
  std::int32_t step = 1;

  OREFOLD_SHARED std::int32_t rank_of(std::int32_t column) const { return wrapped((column - first) * step); }
  OREFOLD_SHARED std::int32_t column_at(std::int32_t rank) const { return wrapped(first + rank * step); }

  OREFOLD_SHARED std::int32_t wrapped(std::int32_t at) const {
    return at < 0 ? at + columns : at >= columns ? at - columns : at;
  }
};

/// Lists all of a node's columns, in the order in which it draws them.
struct ColumnDraws {
  ColumnOrder order;
  Shuffle shuffle;

  OREFOLD_SHARED std::int32_t operator[](Index at) const {
    return order.column_at(static_cast<std::int32_t>(shuffle(at)));
  }
};

/// Chooses the columns that a node searches. If those of one draw have no split, the next draw has as many others.
struct ColumnSampler {
  std::int32_t columns = 0;
  std::int32_t per_draw = 0;
  /// A forest breaks ties at random. Many splits of a small node tie, and its trees would otherwise be more alike.
  bool is_for_forest = false;

  OREFOLD_SHARED bool takes_all() const { return per_draw >= columns; }
  OREFOLD_SHARED bool has_draw(Index draw) const { return draw * per_draw < columns; }

  OREFOLD_SHARED ColumnOrder order_of(RandomStream node) const {
    if (!is_for_forest) return {columns};
    const std::uint64_t bits = node.bits(-1);
    return {columns, static_cast<std::int32_t>((bits >> 32) * columns >> 32), (bits & 1) != 0 ? 1 : -1};
  }

  OREFOLD_SHARED ColumnDraws draws_of(RandomStream node) const {
    return {order_of(node), takes_all() ? Shuffle{} : Shuffle::of(columns, node, 4)};
  }

  OREFOLD_SHARED Index size_of(Index draw) const { return std::min<Index>(per_draw, columns - draw * per_draw); }
};

/// Returns the stream of a node's child, which is 0 for left and 1 for right. Its own draws use earlier positions.
OREFOLD_SHARED RandomStream child_stream(RandomStream node, int side) {
  return node.branch(Shuffle::rounds + side);
}

}  // namespace orefold::tree
