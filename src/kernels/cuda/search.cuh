#pragma once

// These are the parts of the GPU's float32 filter for narrow rows. A whole thread block uses a search class at once:
//
//   Search::rows_per_thread, Search::short_rows,  Search::blocks_per_multiprocessor, Search::shared_bytes(centres)
//   Search search(centres, rows, shared_memory);
//   search.rank(rows, results);              // Each thread names its own rows, or no_row.
//   search.value(turn, owner, row, column);  // Reads back the row that a lane of this warp named.
//   search.joins_warps();                    // Says whether all warps must call `rank` equally often.

#include "kernels/cuda/centres.cuh"
#include "kernels/filter_bound.hpp"

namespace orefold::gpu {

inline constexpr int search_threads = 128;
inline constexpr int no_row = -1;

/// The two lowest scores of one row so far, and the label of the lowest.
struct TopTwo {
  float best = HUGE_VALF;
  float second = HUGE_VALF;
  Label label = 0;

  __device__ void update(float score, Label centre) {
    label = score < best ? centre : label;
    second = fminf(second, fmaxf(best, score));
    best = fminf(best, score);
  }

  __device__ void update(const TopTwo& other) {
    update(other.best, other.label);
    second = fminf(second, other.second);
  }
};

/// A row's best-scoring centre, and its gap to the others.
struct FilterResult {
  Label label;
  float gap;  ///< Comes from `certain_gap`, so it may be `undecided`.
};

__device__ inline FilterResult filter_result_of(const CentresView& centres, const TopTwo& top_two, float norm) {
  const float slack = __ldg(centres.slack + top_two.label);
  return {top_two.label, certain_gap(top_two.best, top_two.second, slack, norm, centres.row_error)};
}

/// Copies `count` floats, a multiple of four, from an address aligned to 16 bytes.
template <int count>
__device__ void load_floats(const float* from, float* to) {
#pragma unroll
  for (int first = 0; first < count; first += 4) {
    const float4 four = *reinterpret_cast<const float4*>(from + first);
    to[first] = four.x;
    to[first + 1] = four.y;
    to[first + 2] = four.z;
    to[first + 3] = four.w;
  }
}

/// A view of row-major rows on the GPU.
template <class T>
struct RowsView {
  const T* values;
  int columns;
  bool aligned;  ///< It is true if every row starts on a 16-byte boundary.

  RowsView(const T* values, int columns)
      : values(values),
        columns(columns),
        aligned((reinterpret_cast<std::uintptr_t>(values) | columns * sizeof(T)) % 16 == 0) {}

  __device__ T value(int row, int column) const { return __ldg(values + Index{row} * columns + column); }

  /// Loads columns from `first`, a multiple of four, with zeros past the row's end. For no_row, any row will do.
  template <int count>
  __device__ void load(int row, int first, T (&out)[count]) const {
    constexpr int per_load = 16 / sizeof(T);
    const T* start = values + Index{max(row, 0)} * columns + first;
    if (count % per_load == 0 && aligned) {
#pragma unroll
      for (int column = 0; column + per_load <= count; column += per_load) {
        const uint4 bits = first + column < columns ? __ldg(reinterpret_cast<const uint4*>(start + column)) : uint4{};
        memcpy(out + column, &bits, sizeof bits);
      }
    } else {
#pragma unroll
      for (int column = 0; column < count; ++column)
        out[column] = first + column < columns ? __ldg(start + column) : T{};
    }
  }
};

/// Returns value * scale - origin. The scale is a power of two, so fusing changes nothing.
template <class T>
__device__ float shifted(T value, T scale, float origin) {
  return static_cast<float>(fma(value, scale, -static_cast<T>(origin)));
}

}  // namespace orefold::gpu
