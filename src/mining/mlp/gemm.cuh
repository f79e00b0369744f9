#pragma once

// One thread block multiplies matrices here, in full precision and in a fixed order.

#include "core/cuda.cuh"

namespace orefold::mlp {

inline constexpr int gemm_threads = 256;
inline constexpr int gemm_height = 256;
inline constexpr int gemm_width = 32;

/// One operand of a matrix product, as `count` strided vectors. Their items come in runs of `gemm_width`.
template <class T>
struct GemmOperand {
  const T* first;
  Index count;
  Index stride;  ///< This is the distance to the next vector.
  Index step;    ///< This is the distance to a vector's next item.
  Index run_step = step * gemm_width;

  __device__ GemmOperand from(Index vector) const {
    return {first + vector * stride, count - vector, stride, step, run_step};
  }
};

/// A thread block's matrix product, which lives in shared memory. A thread computes a patch of 8 by 4 results, and a
/// warp's patches cover 32 rows.
template <class T>
class BlockGemm {
 public:
  /// Calls `use(row, column, dot product)` for the first `gemm_height` vectors of `tall` with the first `gemm_width` of
  /// `wide`. The whole block must call it, and it starts with a barrier.
  template <class Use>
  __device__ void multiply(const GemmOperand<T>& tall, const GemmOperand<T>& wide, Index length, const Use& use) {
    const int top = static_cast<int>(threadIdx.x) / 8 * 8;
    const int left = static_cast<int>(threadIdx.x) % 8 * 4;
    T sums[8][4]{};
    for (Index start = 0; start < length; start += chunk) {
      const auto items = static_cast<int>(std::min(Index{chunk}, length - start));
      __syncthreads();
      stage<gemm_height>(tall, start, items, tall_);
      stage<gemm_width>(wide, start, items, wide_);
      __syncthreads();
      if (top < tall.count) accumulate(top, left, items, sums);
    }
#pragma unroll
    for (int item = 0; item < 32; ++item) {
      const int row = top + item / 4;
      const int column = left + item % 4;
      if (row < tall.count && column < wide.count) use(row, column, sums[item / 4][item % 4]);
    }
  }

 private:
  static constexpr int chunk = 128 / sizeof(T);
  static constexpr int padding = 4;

  struct alignas(16) Vec4 {
    T items[4];
  };

  /// Copies a chunk of an operand to shared memory. Neighbouring threads read neighbouring addresses, whichever way the
  /// operand lies.
  template <int size>
  __device__ static void stage(const GemmOperand<T>& operand, Index start, int items,
                               Vec4 (*out)[(size + padding) / 4]) {
    constexpr int each = size * chunk / gemm_threads;
    const T* first = operand.first + start / gemm_width * operand.run_step + start % gemm_width * operand.step;
    const auto thread = static_cast<int>(threadIdx.x);
    const bool is_along = operand.step == 1;
    const int vector = is_along ? thread / chunk : thread % size;
    const int item = is_along ? thread % chunk : thread / size;
    const int vector_step = is_along ? gemm_threads / chunk : 0;
    const int item_step = is_along ? 0 : gemm_threads / size;
    const auto count = static_cast<int>(std::min(operand.count, Index{size}));
    const T* next = first + vector * operand.stride + item * operand.step;
    const Index distance = vector_step * operand.stride + item_step * operand.step;
    T values[each];
#pragma unroll
    for (int turn = 0; turn < each; ++turn) {
      values[turn] = vector + turn * vector_step < count && item + turn * item_step < items ? next[turn * distance] : 0;
    }
#pragma unroll
    for (int turn = 0; turn < each; ++turn) {
      const int own = vector + turn * vector_step;
      out[item + turn * item_step][own / 4].items[own % 4] = values[turn];
    }
  }

  __device__ void accumulate(int top, int left, int items, T (&sums)[8][4]) const {
#pragma unroll 4
    for (int item = 0; item < items; ++item) {
      const Vec4 rows[] = {tall_[item][top / 4], tall_[item][top / 4 + 1]};
      const Vec4 columns = wide_[item][left / 4];
#pragma unroll
      for (int at = 0; at < 32; ++at) {
        T& sum = sums[at / 4][at % 4];
        sum = fma(rows[at / 16].items[at / 4 % 4], columns.items[at % 4], sum);
      }
    }
  }

  Vec4 tall_[chunk][(gemm_height + padding) / 4];
  Vec4 wide_[chunk][(gemm_width + padding) / 4];
};

}  // namespace orefold::mlp
