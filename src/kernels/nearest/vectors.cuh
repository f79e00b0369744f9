#pragma once

// This file describes the rows on either side of a GPU's search, and measures the exact distance between them.

#include "core/cuda.cuh"
#include "core/scalar.hpp"
#include "kernels/distance.hpp"
#include "kernels/sampling.hpp"

namespace orefold::gpu::nearest {

/// Row-major rows on the GPU. One that has a NaN is absent: it is near to nothing.
struct RowVectors {
  const void* values = nullptr;
  Scalar type = Scalar::float64;
  int count = 0;
  int columns = 0;
  bool fit_floats = false;  ///< It is true if a float holds each value exactly, whatever the type.

  static RowVectors of(const void* values, Scalar type, Index count, Index columns) {
    return {values, type, static_cast<int>(count), static_cast<int>(columns), type == Scalar::float32};
  }

  /// Calls `use` with a pointer to the row, of its true type.
  template <class Use>
  __device__ auto visit(int row, const Use& use) const {
    const Index start = Index{row} * columns;
    if (type == Scalar::float32) return use(static_cast<const float*>(values) + start);
    return use(static_cast<const double*>(values) + start);
  }
};

/// A selection of rows in some order, which maps each position to a row.
struct RowSelection {
  int count = 0;
  const int* list = nullptr;  ///< It is null if all rows take part.
  int stride = 1;             ///< Rows at adjacent positions lie this far apart, modulo their count.

  /// Orders all rows so that those up to any position are an even sample, even if the rows are sorted.
  static RowSelection scattered(int count) { return {count, nullptr, static_cast<int>(golden_stride(count))}; }

  __device__ int at(int position) const {
    if (list != nullptr) return list[position];
    return stride == 1 ? position : static_cast<int>(Index{position} * stride % count);
  }
};

/// A quad is four adjacent threads, which take one of a distance's partial sums each.
inline constexpr int quad = distance_lanes;

__device__ inline int lane_in_quad() {
  return static_cast<int>(threadIdx.x % quad);
}

/// Computes `squared_distance`. A whole quad calls it, and each thread gets the answer.
template <class First, class Second>
__device__ double quad_distance(const First* first, const Second* second, int columns) {
  double sum = 0;
#pragma unroll 8
  for (int column = lane_in_quad(); column < columns; column += quad) {
    sum = add_squared_difference<double>(sum, first[column], second[column]);
  }
  const unsigned members = 0xFU << (lane() - lane_in_quad());
  sum += __shfl_xor_sync(members, sum, 1);
  return sum + __shfl_xor_sync(members, sum, 2);
}

__device__ inline double quad_distance(const RowVectors& first, int row, const RowVectors& second, int other) {
  return first.visit(row, [&](const auto* one) {
    return second.visit(other, [&](const auto* two) { return quad_distance(one, two, first.columns); });
  });
}

/// Appends a slot to a list of this `size` for each thread that sets `want`, and returns its index. A whole thread
/// block calls it, since an atomic addition for each warp would queue up at that one address.
__device__ inline int append_slot(int* size, bool want) {
  __shared__ int next;
  const int wanted = __syncthreads_count(want);
  if (wanted == 0) return 0;
  if (threadIdx.x == 0) next = atomicAdd(size, wanted);
  __syncthreads();
  const unsigned wanting = __ballot_sync(all_lanes, want);
  const int first = lane() == 0 ? atomicAdd(&next, __popc(wanting)) : 0;
  return __shfl_sync(all_lanes, first, 0) + __popc(wanting & ((1U << lane()) - 1));
}

/// A list of indices on the GPU, to which a kernel appends.
class IndexList {
 public:
  struct View {
    int* size;
    int* numbers;
  };

  IndexList(Budget& budget, Index capacity) : memory_(budget.allocate((capacity + 1) * 4, "a list of rows")) {}

  View emptied() {
    clear(memory_.data(), 4);
    return {memory_.data<int>(), memory_.data<int>() + 1};
  }

  /// Waits for the GPU.
  RowSelection order() const { return {to_host(memory_.data<int>(), 1).front(), memory_.data<int>() + 1}; }

 private:
  Buffer memory_;
};

}  // namespace orefold::gpu::nearest
