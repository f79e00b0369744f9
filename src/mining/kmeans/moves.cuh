#pragma once

// Rows that change cluster leave one cluster's sums and enter another's.

#include <type_traits>

#include "mining/kmeans/row_queue.cuh"

namespace orefold::kmeans::detail {

inline constexpr Label no_label = -1;

struct Move {
  int row;  ///< no_row for a lane with nothing to move.
  Label from;
  Label to;
};

/// Moves values, given `count` adjacent columns at a time, between the sums in `words`.
template <class T, class Words>
struct Mover {
  const Words& words;
  const Block& block;
  int columns;

  template <int count>
  __device__ void move(const Move& move, int first_column, const T (&values)[count]) const {
    using Offset = decltype(words.size);
    const Offset to = static_cast<Offset>(move.to) * (columns + 1) + first_column;
    const Offset from = static_cast<Offset>(move.from) * (columns + 1) + first_column;
    if constexpr (std::is_same_v<T, float>) {
      if (block.weights == nullptr) {
        if (move.from == no_label) return words.add_together({to}, values);
        return words.add_together({to, from}, values);
      }
    }
    const double weight = block.weight(move.row);
#pragma unroll
    for (int column = 0; column < count; ++column) {
#pragma unroll 1
      for (int side = 0; side < (move.from == no_label ? 1 : 2); ++side) {
        words.add_weighted((side == 0 ? to : from) + column, values[column], side == 0 ? weight : -weight);
      }
    }
  }
};

/// For short rows: each lane moves its own. `value(owner, row, column)` reads the row that lane `owner` has.
template <class T, class Words, class Value>
__device__ void move_by_lane(const Mover<T, Words>& mover, const Move& own, Value value) {
  constexpr int together = 4;
  for (int first = 0; first <= mover.columns && own.row != no_row; first += together) {
    T values[together];
#pragma unroll
    for (int turn = 0; turn < together; ++turn) {
      const int column = first + turn;
      // The sum after a cluster's columns is its weight.
      values[turn] = column < mover.columns ? value(lane(), own.row, column) : T(column == mover.columns);
    }
    mover.move(own, first, values);
  }
}

/// For longer rows: the whole warp moves one after another.
template <class T, class Words, class Value>
__device__ void move_by_warp(const Mover<T, Words>& mover, const Move& own, unsigned movers, Value value) {
  if (own.row != no_row) mover.move(own, mover.columns, {T{1}});
  for (; movers != 0; movers &= movers - 1) {
    const int owner = __ffs(static_cast<int>(movers)) - 1;
    const Move move{__shfl_sync(all_lanes, own.row, owner), __shfl_sync(all_lanes, own.from, owner),
                    __shfl_sync(all_lanes, own.to, owner)};
#pragma unroll 1
    for (int column = lane(); column < mover.columns; column += warp_size) {
      mover.move(move, column, {value(owner, move.row, column)});
    }
  }
}

/// A whole warp calls it.
template <class T, bool short_rows, class Value>
__device__ void apply_moves(const gpu::BlockSums& sums, const Block& block, const Move& own, Value value) {
  const unsigned movers = __ballot_sync(all_lanes, own.row != no_row);
  if (movers == 0) return;
  sums.visit([&]<class Words>(const Words& words) {
    const Mover<T, Words> mover{words, block, static_cast<int>(block.columns)};
    if constexpr (short_rows) {
      move_by_lane(mover, own, value);
    } else {
      move_by_warp(mover, own, movers, value);
    }
  });
}

}  // namespace orefold::kmeans::detail
