#pragma once

// Rows that change cluster leave one cluster's sums and enter another's.

#include <type_traits>

#include "mining/kmeans/row_queue.cuh"

namespace orefold::kmeans::detail {

inline constexpr Label no_label = -1;

/// A row's change of cluster.
struct Move {
  int row;  ///< It is no_row for a lane with nothing to move.
  Label from;
  Label to;
};

/// Records one row's label and margin, and returns its move.
__device__ inline Move record(const LabelJob& job, int row, Label previous, const gpu::FilterResult& result) {
  const bool moved = row != no_row && result.label != previous;
  if (moved && job.labels != nullptr) job.labels[row] = result.label;
  if (row != no_row && job.writes_margins) job.margins[row] = margin_of(result.gap, __ldg(job.travel + result.label));
  return {moved ? row : no_row, previous, result.label};
}

/// Applies one warp's moves. The choices that hold for a whole pass are in the type, to keep them out of the loops:
/// `sides` is 1 while rows have no cluster to leave, and `plain` means unweighted floats.
template <class T, class Words, int sides, bool plain>
class Mover {
  using Offset = decltype(Words::size);

 public:
  __device__ Mover(const Words& words, const Block& block, const Move& own)
      : words_(words), block_(block), columns_(static_cast<int>(block.columns)), own_{own.row, {}} {
    own_.starts[0] = static_cast<Offset>(own.to) * (columns_ + 1);
    if constexpr (sides == 2) own_.starts[1] = static_cast<Offset>(own.from) * (columns_ + 1);
  }

  /// Moves short rows: each lane moves its own. `value(owner, row, column)` reads the row that lane `owner` has.
  template <class Value>
  __device__ void by_lane(Value value) const {
    constexpr int together = 4;
    for (int first = 0; first <= columns_ && own_.row != no_row; first += together) {
      T values[together];
#pragma unroll
      for (int turn = 0; turn < together; ++turn) {
        const int column = first + turn;
        // The sum after a cluster's columns is its weight.
        values[turn] = column < columns_ ? value(lane(), own_.row, column) : T(column == columns_);
      }
      move<1>(own_, first, values);
    }
  }

  /// Moves longer rows: each half of the warp moves one after another, one half from each end.
  template <class Value>
  __device__ void by_warp(unsigned movers, Value value) const {
    constexpr int half = warp_size / 2;
    if (own_.row != no_row) move<1>(own_, columns_, {T{1}});
    const bool is_upper = lane() >= half;
    for (int first = 0; first < columns_; first += warp_size) {
      const int column = first + lane() % half;
#pragma unroll 1
      for (unsigned left = movers; left != 0;) {
        const int highest = warp_size - 1 - __clz(static_cast<int>(left));
        const int lowest = __ffs(static_cast<int>(left)) - 1;
        left = (left & (left - 1)) & ~(1U << highest);
        const int owner = is_upper ? highest : lowest;
        MoveTarget target{__shfl_sync(all_lanes, own_.row, owner), {}};
#pragma unroll
        for (int side = 0; side < sides; ++side) target.starts[side] = __shfl_sync(all_lanes, own_.starts[side], owner);
        if ((is_upper && highest == lowest) || column >= columns_) continue;
        const T second = column + half < columns_ ? value(owner, target.row, column + half) : T{0};
        move<half>(target, column, {value(owner, target.row, column), second});
      }
    }
  }

 private:
  struct MoveTarget {
    int row;
    Offset starts[sides];  // The sums that the row enters, and those that it leaves, start here.
  };

  /// Moves every `step`th column. Values past the last must be zero, and the first must not be past it.
  template <int step, int count>
  __device__ void move(const MoveTarget& target, int first_column, const T (&values)[count]) const {
    if constexpr (plain) {
      words_.template add_together<step>(target.starts, first_column, values);
    } else {
      const double weight = block_.weight(target.row);
#pragma unroll
      for (int column = 0; column < count; ++column) {
#pragma unroll 1
        for (int side = 0; side < sides; ++side) {
          const Offset start = side == 0 ? target.starts[0] : target.starts[sides - 1];
          words_.add_weighted(start + first_column + column * step, values[column], side == 0 ? weight : -weight);
        }
      }
    }
  }

  const Words words_;
  const Block& block_;
  int columns_;
  MoveTarget own_;
};

/// Applies each lane's move to the sums. A whole warp calls it.
template <class T, bool short_rows, class Value>
__device__ void apply_moves(const gpu::BlockSums& sums, const LabelJob& job, const Move& own, Value value) {
  const unsigned movers = __ballot_sync(all_lanes, own.row != no_row);
  if (movers == 0) return;
  sums.visit([&]<class Words>(const Words& words) {
    const auto run = [&](const auto& mover) {
      if constexpr (short_rows) {
        mover.by_lane(value);
      } else {
        mover.by_warp(movers, value);
      }
    };
    if constexpr (std::is_same_v<T, float>) {
      if (job.block.weights == nullptr) {
        if (job.has_previous) return run(Mover<T, Words, 2, true>(words, job.block, own));
        return run(Mover<T, Words, 1, true>(words, job.block, own));
      }
    }
    if (job.has_previous) return run(Mover<T, Words, 2, false>(words, job.block, own));
    run(Mover<T, Words, 1, false>(words, job.block, own));
  });
}

}  // namespace orefold::kmeans::detail
