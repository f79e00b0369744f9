#pragma once

// The filters and networks share these operations on a tile of rows. Rows lie across the lanes, so there is no
// horizontal step, and any number of centres and columns fills the vectors.

#include "kernels/cpu/kernels.hpp"
#include "kernels/cpu/simd-inl.hpp"

namespace orefold::OREFOLD_TARGET {

/// With filter_group centres, this fills the registers: 24 accumulators of 32, or 12 of 16.
inline constexpr int tile_vectors = lanes == 16 ? 4 : 2;
inline constexpr int tile_rows = tile_vectors * lanes;
static_assert(filter_batch % tile_rows == 0);

/// The two lowest scores so far, and the label of the lowest, for each row of a batch.
struct alignas(64) TopTwoBatch {
  float best[filter_batch];
  float second[filter_batch];
  Label label[filter_batch];

  void reset(int first_row) {
    for (int row = first_row; row < first_row + tile_rows; ++row) {
      best[row] = second[row] = __builtin_inff();
      label[row] = 0;
    }
  }

  /// Takes in a group's scores for one vector of rows. `score(member)` gives them.
  template <class Score>
  OREFOLD_INLINE void update(int row, Label first_centre, Score score) {
    const auto earlier_best = load<Floats>(best + row);
    Floats lowest = earlier_best;
    auto next = load<Floats>(second + row);
    Ints winner{};
    OREFOLD_UNROLL
    for (int member = 0; member < filter_group; ++member) {
      const Floats value = score(member);
      if (member > 0) winner = value < lowest ? broadcast<Ints>(member) : winner;
      next = minimum(next, maximum(value, lowest));
      lowest = minimum(value, lowest);
    }
    store(best + row, lowest);
    store(second + row, next);
    store(label + row, lowest < earlier_best ? winner + first_centre : load<Ints>(label + row));
  }
};

/// Turns one vector's worth of rows, at least `lanes` wide, into a tile's layout: [column][tile_rows].
/// `read(lane, first_column)` gives a vector of one row.
template <class Read>
OREFOLD_INLINE void transpose_into(float* tile, Index columns, Read read) {
  for (Index next = 0; next < columns; next += lanes) {
    const Index first = minimum(next, columns - lanes);  // The last square overlaps the one before it.
    Floats square[lanes];
    OREFOLD_UNROLL
    for (int lane = 0; lane < lanes; ++lane) square[lane] = read(lane, first);
    transpose(square);
    OREFOLD_UNROLL
    for (int lane = 0; lane < lanes; ++lane) store(tile + (first + lane) * tile_rows, square[lane]);
  }
}

/// Computes the dot products of a tile with the vectors that `entry(member, column)` gives, each starting from
/// `start(member)`. `V` is Floats, Doubles, or Ints for pairs of 16-bit integers. `parts` says how many of the tile's
/// vectors of rows take part.
template <class T, class V, int members, int parts, class Entry, class Start, class Step = MultiplyAdd>
OREFOLD_INLINE void multiply_tile_by(const T* tile, Entry entry, Index width, Start start, V (&sums)[members][parts],
                                     Step step = {}) {
  constexpr int length = sizeof(V) / sizeof(T);
  OREFOLD_UNROLL
  for (int member = 0; member < members; ++member) {
    OREFOLD_UNROLL
    for (V& sum : sums[member]) sum = start(member);
  }
  if (width < 1) __builtin_unreachable();
#ifndef __AVX512F__  // There, GCC 12 spills the accumulators of an unrolled loop.
#pragma GCC unroll 2
#endif
  for (Index column = 0; column < width; ++column) {
    V rows[parts];
    OREFOLD_UNROLL
    for (int part = 0; part < parts; ++part) rows[part] = load<V>(tile + (column * tile_vectors + part) * length);
    OREFOLD_UNROLL
    for (int member = 0; member < members; ++member) {
      const V centre = broadcast<V>(entry(member, column));
      OREFOLD_UNROLL
      for (int part = 0; part < parts; ++part) sums[member][part] = step(sums[member][part], rows[part], centre);
    }
  }
}

/// Calls `multiply_tile_by` for filter_group centres that lie one after another.
template <class V, class Entry, class Start, class Step = MultiplyAdd>
OREFOLD_INLINE void multiply_tile(const float* tile, const Entry* group, Index width, Start start,
                                  V (&sums)[filter_group][tile_vectors], Step step = {}) {
  const auto entry = [=](int member, Index column) { return group[member * width + column]; };
  multiply_tile_by(tile, entry, width, start, sums, step);
}

/// Returns how many centres of this width stay in a core's cache.
OREFOLD_INLINE Label chunk_centres(Index width) {
  constexpr Index chunk_words = 24 << 10;
  return static_cast<Label>(round_up(divide_up(chunk_words, width), filter_group));
}

/// Calls `pack(row)` for the tile that starts at each row, and `rank(row, first, last)` on it for all centres of
/// [first, last). All tiles meet one cache-sized chunk of centres before the next, so centres leave memory once.
template <class Pack, class Rank>
OREFOLD_INLINE void for_tiles(int rows, Index width, Label first, Label last, Pack pack, Rank rank) {
  const Label chunk = chunk_centres(width);
  for (Label start = first; start < last; start += chunk) {
    for (int row = 0; row < rows; row += tile_rows) {
      if (start == first) pack(row);
      rank(row, start, minimum(start + chunk, last));
    }
  }
}

/// Loads a vector of X = row * scale - origin.
template <class T>
OREFOLD_INLINE Floats load_shifted(const T* row, const float* origin, T scale) {
  if constexpr (sizeof(T) == sizeof(float)) {
    return multiply_add(-load<Floats>(origin), load<Floats>(row), broadcast<Floats>(scale));
  } else {
    constexpr int half = lanes / 2;
    const auto narrowed = [&](int first) {
      const auto wide = load_doubles<half>(row + first) * scale - load_doubles<half>(origin + first);
      return __builtin_convertvector(wide, Vector<float, half>);
    };
    return concatenate(narrowed(0), narrowed(half));
  }
}

}  // namespace orefold::OREFOLD_TARGET
