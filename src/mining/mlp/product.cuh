#pragma once

// A product of matrices by one thread block, in full precision and in a fixed order.

#include "core/cuda.cuh"

namespace orefold::mlp {

inline constexpr int product_threads = 256;
inline constexpr int product_height = 256;
inline constexpr int product_width = 32;

/// `count` vectors. Their items come in runs of `product_width`.
template <class T>
struct Factors {
  const T* first;
  Index count;
  Index stride;  ///< To the next vector.
  Index step;    ///< To its next item.
  Index run_step = step * product_width;

  __device__ Factors from(Index vector) const {
    return {first + vector * stride, count - vector, stride, step, run_step};
  }
};

/// It lives in shared memory. A thread has a patch of 8 by 4 results, and a warp's patches are 32 rows.
template <class T>
class Product {
 public:
  /// Calls `use(row, column, dot product)` for the first `product_height` of `tall` with the first `product_width` of
  /// `wide`. The whole block calls it, and it starts with a barrier.
  template <class Use>
  __device__ void multiply(const Factors<T>& tall, const Factors<T>& wide, Index length, const Use& use) {
    const int top = static_cast<int>(threadIdx.x) / 8 * 8;
    const int left = static_cast<int>(threadIdx.x) % 8 * 4;
    T sums[8][4]{};
    for (Index start = 0; start < length; start += chunk) {
      const auto items = static_cast<int>(std::min(Index{chunk}, length - start));
      __syncthreads();
      stage<product_height>(tall, start, items, tall_);
      stage<product_width>(wide, start, items, wide_);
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

  struct alignas(16) Four {
    T items[4];
  };

  /// Neighbouring threads read neighbouring addresses, whichever way the factors lie.
  template <int size>
  __device__ static void stage(const Factors<T>& factors, Index start, int items, Four (*out)[(size + padding) / 4]) {
    constexpr int each = size * chunk / product_threads;
    const T* first = factors.first + start / product_width * factors.run_step + start % product_width * factors.step;
    const auto thread = static_cast<int>(threadIdx.x);
    const bool is_along = factors.step == 1;
    const int vector = is_along ? thread / chunk : thread % size;
    const int item = is_along ? thread % chunk : thread / size;
    const int vector_step = is_along ? product_threads / chunk : 0;
    const int item_step = is_along ? 0 : product_threads / size;
    const auto count = static_cast<int>(std::min(factors.count, Index{size}));
    const T* next = first + vector * factors.stride + item * factors.step;
    const Index distance = vector_step * factors.stride + item_step * factors.step;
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
      const Four rows[] = {tall_[item][top / 4], tall_[item][top / 4 + 1]};
      const Four columns = wide_[item][left / 4];
#pragma unroll
      for (int at = 0; at < 32; ++at) {
        T& sum = sums[at / 4][at % 4];
        sum = fma(rows[at / 16].items[at / 4 % 4], columns.items[at % 4], sum);
      }
    }
  }

  Four tall_[chunk][(product_height + padding) / 4];
  Four wide_[chunk][(product_width + padding) / 4];
};

}  // namespace orefold::mlp
