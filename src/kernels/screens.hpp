#pragma once

// These are the CPU's inner loops for neighbours. A screen gives lower bounds on the squared distances, in scaled
// units, from `filter_group` queries to a batch of `filter_batch` rows.

#include "kernels/cpu/kernels.hpp"

namespace orefold {

/// The limits that go into a screen, and the bounds and marks that come out of it.
struct ScreenResult {
  static constexpr int words = filter_batch / 64;

  float limits[filter_group];  ///< The caller sets these.
  float bounds[filter_group][filter_batch];
  std::uint64_t marks[filter_group][words];  ///< A bit is set for each row whose bound is within the limit.
};

/// A batch of rows in 16-bit integers.
struct CoarseBatch {
  float* tiles;  ///< They take `bytes`, which includes scratch space.
  int count;
  float units[filter_batch];
  float bases[filter_batch];  ///< A row adds this to its scores: its norm, less its share of the error.

  static Index bytes(Index columns) { return (filter_batch + 32) * round_up(columns, 32) * 2; }
};

/// Rows lie across the lanes in tiles of this many, as [tile][column][row].
inline constexpr int direct_tile_rows = 32;

/// Exact distances are measured this many at a time.
inline constexpr int rows_in_flight = 4;

/// One instruction set's screens and exact distances for rows of type T.
template <class T>
struct ScreenKernels {
  void (*pack_coarsely)(const FilterView& queries, float row_error, const T* rows, CoarseBatch& batch);
  void (*screen_coarsely)(const CoarseView& queries, Index first, const CoarseBatch& batch, ScreenResult& out);

  /// Screens by direct differences, so that the error is a share of the distance. Both sides are scaled already.
  void (*screen_directly)(const T* queries, Index columns, const T* tiles, int count, ScreenResult& out);

  /// Writes the `squared_distance` to each of `rows_in_flight` rows.
  void (*measure_rows)(const double* query, const T* const* rows, Index columns, double* out);

  /// Writes the `squared_distance` to each row of one tile.
  void (*measure_tile)(const double* query, const T* tile, Index columns, double* out);
};

}  // namespace orefold
