#pragma once

// A thread block multiplies matrices in float64 on the tensor cores, for one square tile of the result at a time.

#include <type_traits>

#include "core/cuda.cuh"
#include "mining/linear/linear_map.hpp"

namespace orefold::linear {

inline constexpr int product_threads = 128;
inline constexpr int product_side = 64;   ///< A tile of the result has this many rows and columns.
inline constexpr int product_depth = 32;  ///< The factors are staged in shared memory this deep.

/// With this padding, the lanes that read a fragment use different banks.
inline constexpr int stage_padding = 4;
inline constexpr int staged_doubles = product_side * (product_depth + stage_padding);

/// A row-major matrix in the GPU's memory.
struct DoubleMatrix {
  const double* values;
  Index rows;
  Index columns;

  /// Calls `use(first, stride, shift)` with where a column's values are, and what to subtract from them.
  template <class Use>
  __device__ void visit(Index column, const Use& use) const {
    use(values + column, columns, 0.0);
  }
};

static __device__ const double constant_input = 1;

/// The inputs that a map makes of a block's rows, as a matrix.
template <class T>
struct InputMatrix {
  InputMatrix(const MapView& map, const Block& block)
      : map(map), block(block), rows(block.rows), columns(map.inputs()) {}

  template <class Use>
  __device__ void visit(Index input, const Use& use) const {
    if (input < map.numbers)
      return use(static_cast<const T*>(block.values) + map.column(input), block.columns, map.shift[input]);
    const bool is_target = input < columns - 1;
    use(is_target ? block.targets + input - map.numbers : &constant_input, is_target ? block.target_count : 0,
        is_target ? map.shift[input] : 0);
  }

  MapView map;
  Block block;
  Index rows;
  Index columns;
};

/// Copies a part of a matrix to shared memory, with each row times its weight if there are such. Rows beyond its end
/// are zeros, and columns beyond it repeat the last.
template <int rows, int columns, class Matrix>
__device__ void stage(const Matrix& matrix, Index first_row, Index first_column, double* staged,
                      const double* weights = nullptr) {
  constexpr int step = product_threads / columns;
  constexpr int count = rows / step;
  constexpr int staged_step = step * (columns + stage_padding);
  const Index row = first_row + threadIdx.x / columns;
  staged += threadIdx.x / columns * (columns + stage_padding) + threadIdx.x % columns;
  const Index column = min(first_column + threadIdx.x % columns, matrix.columns - 1);
  matrix.visit(column, [&](const auto* values, Index stride, double shift) {
    values += row * stride;
    const int values_step = static_cast<int>(step * stride);
    if (first_row + rows > matrix.rows) {
#pragma unroll 1
      for (int at = 0; at < count; ++at) {
        const Index own = row + at * step;
        staged[at * staged_step] =
            own < matrix.rows ? (values[at * values_step] - shift) * (weights != nullptr ? weights[own] : 1) : 0;
      }
      return;
    }
    // These loads have no conditions, so that all of them are under way at once.
    std::remove_cvref_t<decltype(*values)> raw[count];
#pragma unroll
    for (int at = 0; at < count; ++at) raw[at] = __ldg(values + at * values_step);
    if (weights != nullptr) {
#pragma unroll
      for (int at = 0; at < count; ++at)
        staged[at * staged_step] = (raw[at] - shift) * __ldg(weights + row + at * step);
    } else {
#pragma unroll
      for (int at = 0; at < count; ++at) staged[at * staged_step] = raw[at] - shift;
    }
  });
}

/// One thread's part of a tile of sums. Each of the four warps has a quarter of the tile.
class TileProduct {
 public:
  __device__ static int warp_row() { return threadIdx.x / (2 * gpu::warp_size) * 32; }
  __device__ static int warp_column() { return threadIdx.x / gpu::warp_size % 2 * 32; }

  /// Adds `left(i, k) * right[k][j]`. `left` was staged as [k][i] if `is_transposed`, and else as [i][k].
  template <bool is_transposed>
  __device__ void add(const double* left, const double* right) {
    constexpr int wide = product_side + stage_padding;
    constexpr int row_step = is_transposed ? 1 : product_depth + stage_padding;
    constexpr int depth_step = is_transposed ? wide : 1;
    left += (warp_row() + gpu::lane() / 4) * row_step + gpu::lane() % 4 * depth_step;
    right += warp_column() + gpu::lane() / 4 + gpu::lane() % 4 * wide;
#pragma unroll
    for (int depth = 0; depth < product_depth; depth += 4) {
#pragma unroll
      for (int row = 0; row < 4; row += 2) {
        const double upper = left[8 * row * row_step + depth * depth_step];
        const double lower = left[8 * (row + 1) * row_step + depth * depth_step];
#pragma unroll
        for (int column = 0; column < 4; ++column)
          multiply_add(upper, lower, right[8 * column + depth * wide], sums_[row][column], sums_[row + 1][column]);
      }
    }
  }

  /// Calls `use(row, column, sum)` for each of the thread's sums, with their places in the tile.
  template <class Use>
  __device__ void for_sums(const Use& use) {
#pragma unroll
    for (int at = 0; at < 32; ++at) {
      use(warp_row() + at / 8 * 8 + gpu::lane() / 4, warp_column() + at / 2 % 4 * 8 + gpu::lane() % 4 * 2 + at % 2,
          sums_[at / 8][at / 2 % 4][at % 2]);
    }
  }

 private:
  /// Adds the product of a 16 by 4 and a 4 by 8 matrix, in the fragments of PTX's `mma`.
  __device__ static void multiply_add(double upper, double lower, double right, double (&top)[2], double (&bottom)[2]) {
#if __CUDA_ARCH__ >= 900
    asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+d"(top[0]), "+d"(top[1]), "+d"(bottom[0]), "+d"(bottom[1])
        : "d"(upper), "d"(lower), "d"(right));
#else
    const auto half = [&](double left, double (&sums)[2]) {
      asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
          : "+d"(sums[0]), "+d"(sums[1])
          : "d"(left), "d"(right));
    };
    half(upper, top);
    half(lower, bottom);
#endif
  }

  double sums_[4][4][2] = {};
};

}  // namespace orefold::linear
