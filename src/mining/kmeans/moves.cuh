#pragma once

// Rows that change cluster leave one cluster's sums and enter another's. They were just read, so they come from cache.

#include "mining/kmeans/row_queue.cuh"

namespace orefold::kmeans::detail {

inline constexpr Label no_label = -1;

struct Move {
  int row;
  Label from;
  Label to;

  __device__ Move from_lane(int source) const {
    return {__shfl_sync(all_lanes, row, source), __shfl_sync(all_lanes, from, source),
            __shfl_sync(all_lanes, to, source)};
  }
};

template <class T>
class Mover {
 public:
  __device__ Mover(const gpu::BlockSums& sums, const Block& block)
      : sums_(sums), block_(block), columns_(static_cast<int>(block.columns)) {}

  /// A whole warp calls it. A lane with nothing to move has no_row.
  __device__ void apply(const Move& own) const {
    unsigned pending = __ballot_sync(all_lanes, own.row != no_row);
    if (pending == 0) return;
    // A lane for each row, or the whole warp on a few rows at a time: whichever takes fewer turns.
    const bool by_lane = columns_ < max(__popc(pending), together);
    for (int first = by_lane ? 0 : columns_; first <= columns_ && own.row != no_row; first += together) {
      Cell cells[together];
#pragma unroll
      for (int turn = 0; turn < together; ++turn) cells[turn] = {own, first + turn};
      move(cells, columns_ + 1);
    }
    while (!by_lane && pending != 0) {
      Cell cells[together];
#pragma unroll
      for (int turn = 0; turn < together; ++turn) {
        cells[turn] = {own.from_lane(__ffs(static_cast<int>(pending)) - 1), lane()};
        if (pending == 0) cells[turn].move.row = no_row;
        pending &= pending - 1;
      }
      while (cells[0].column < columns_) {
        move(cells, columns_);
#pragma unroll
        for (Cell& cell : cells) cell.column += warp_size;
      }
    }
  }

 private:
  static constexpr int together = 4;

  /// The column after the row's last is its weight.
  struct Cell {
    Move move;
    int column;
  };

  __device__ Index element(Label cluster, int column) const { return Index{cluster} * (columns_ + 1) + column; }

  /// Leaves out the cells from column `end` on.
  __device__ void move(const Cell (&cells)[together], int end) const {
    T values[together];
#pragma unroll
    for (int turn = 0; turn < together; ++turn) {
      const auto& [move, column] = cells[turn];
      const T* value = static_cast<const T*>(block_.values) + Index{move.row} * columns_ + column;
      values[turn] = move.row == no_row || column >= end ? T{0} : (column < columns_ ? __ldg(value) : T{1});
    }
    if constexpr (std::is_same_v<T, float>) {
      if (block_.weights == nullptr) return move_floats(cells, values);
    }
#pragma unroll
    for (int turn = 0; turn < together; ++turn) {
      if (values[turn] != 0) move_weighted(cells[turn], values[turn]);
    }
  }

  __device__ void move_floats(const Cell (&cells)[together], float (&values)[together]) const {
    Index elements[together];
#pragma unroll
    for (int turn = 0; turn < together; ++turn) elements[turn] = element(cells[turn].move.to, cells[turn].column);
    sums_.add_together(elements, values);
    if (cells[0].move.from == no_label) return;  // Then no row has been in a cluster.
#pragma unroll
    for (int turn = 0; turn < together; ++turn) {
      elements[turn] = element(cells[turn].move.from, cells[turn].column);
      values[turn] = -values[turn];
    }
    sums_.add_together(elements, values);
  }

  __device__ void move_weighted(const Cell& cell, T value) const {
    const double weight = block_.weight(cell.move.row);
#pragma unroll 1
    for (int side = 0; side < (cell.move.from == no_label ? 1 : 2); ++side) {
      sums_.add_weighted(element(side == 0 ? cell.move.to : cell.move.from, cell.column), value,
                         side == 0 ? weight : -weight);
    }
  }

  const gpu::BlockSums& sums_;
  const Block& block_;
  int columns_;
};

}  // namespace orefold::kmeans::detail
