#pragma once

// The CPU's inner loops for neighbours. A screen gives lower bounds on the squared distances, in scaled units, from
// `filter_group` queries to a batch of `filter_batch` rows.

#include "kernels/cpu/kernels.hpp"

namespace orefold {

struct Screened {
  static constexpr int words = filter_batch / 64;

  float limits[filter_group];  ///< Set by the caller.
  float bounds[filter_group][filter_batch];
  std::uint64_t marks[filter_group][words];  ///< The rows whose bounds are within the limit.
};

/// A batch in 16-bit integers.
struct CoarseBatch {
  float* tiles;  ///< `bytes` of them, which include scratch space.
  int count;
  float units[filter_batch];
  float bases[filter_batch];  ///< What a row adds to its scores: its norm, less its share of the error.

  static Index bytes(Index columns) { return (filter_batch + 32) * round_up(columns, 32) * 2; }
};

/// Rows lie across the lanes in tiles of this many, as [tile][column][row].
inline constexpr int direct_tile_rows = 32;

/// Exact distances are measured this many at a time.
inline constexpr int rows_in_flight = 4;

template <class T>
struct ScreenKernels {
  void (*pack_coarsely)(const FilterView& queries, float row_error, const T* rows, CoarseBatch& batch);
  void (*screen_coarsely)(const CoarseView& queries, Index first, const CoarseBatch& batch, Screened& out);

  /// By direct differences, so that the error is a share of the distance. Both sides are scaled already.
  void (*screen_directly)(const T* queries, Index columns, const T* tiles, int count, Screened& out);

  /// `squared_distance` to `rows_in_flight` rows.
  void (*measure_rows)(const double* query, const T* const* rows, Index columns, double* out);

  /// `squared_distance` to each row of one tile.
  void (*measure_tile)(const double* query, const T* tile, Index columns, double* out);
};

}  // namespace orefold
