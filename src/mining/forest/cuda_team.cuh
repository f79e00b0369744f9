#pragma once

// A team is the threads that split one node together. Warps are at different places in a long kernel, so its loops are
// left rolled: otherwise the code would not fit in the instruction cache.

#include "core/cuda.cuh"
#include "mining/tree/binned/binned_rows.hpp"

namespace orefold::forest {

__device__ inline Index warp_min(Index own) {
  const auto high = static_cast<int>(own >> 32);
  const int least_high = __reduce_min_sync(gpu::all_lanes, high);
  const unsigned least_low = __reduce_min_sync(gpu::all_lanes, high == least_high ? static_cast<unsigned>(own) : ~0U);
  return Index{least_high} << 32 | least_low;
}

struct WarpTeam {
  static constexpr bool is_for_small_nodes = true;
  static constexpr int cells = tree::most_small_rows + 1;

  __device__ static int rank() { return gpu::lane(); }
  __device__ static int size() { return gpu::warp_size; }
  __device__ static void sync() { __syncwarp(); }
  __device__ static Index min(Index own) { return warp_min(own); }

  /// Calls `visit(item)` for this thread's share of some items.
  template <class Visit>
  __device__ static void share(unsigned count, const Visit& visit) {
#pragma unroll 1
    for (unsigned item = rank(); item < count; item += size()) visit(item);
  }

  template <class Visit>
  __device__ static void share_rows(unsigned count, const Visit& visit) {
    share(count, visit);
  }
};

struct BlockTeam {
  static constexpr bool is_for_small_nodes = false;
  static constexpr int cells = tree::histogram_cells;

  __device__ static int rank() { return static_cast<int>(threadIdx.x); }
  __device__ static int size() { return static_cast<int>(blockDim.x); }
  __device__ static void sync() { __syncthreads(); }

  __device__ static Index min(Index own) {
    __shared__ Index of_warps[gpu::warp_size];
    own = warp_min(own);
    sync();
    if (gpu::lane() == 0) of_warps[rank() / gpu::warp_size] = own;
    sync();
    return warp_min(gpu::lane() < size() / gpu::warp_size ? of_warps[gpu::lane()] : INT64_MAX);
  }

  template <class Visit>
  __device__ static void share(unsigned count, const Visit& visit) {
#pragma unroll 1
    for (unsigned item = rank(); item < count; item += size()) visit(item);
  }

  /// This is for the one long loop, whose loads should overlap.
  template <class Visit>
  __device__ static void share_rows(unsigned count, const Visit& visit) {
#pragma unroll 4
    for (unsigned item = rank(); item < count; item += size()) visit(item);
  }
};

/// Shared memory has fast atomic additions only for 32 bits.
__device__ inline void add_in_halves(tree::Weight* sum, tree::Weight amount) {
  auto* halves = reinterpret_cast<unsigned*>(sum);
  const auto low = static_cast<unsigned>(amount);
  const unsigned carry = atomicAdd(halves, low) + low < low ? 1 : 0;
  if (const unsigned high = static_cast<unsigned>(amount >> 32) + carry; high > 0) atomicAdd(halves + 1, high);
}

}  // namespace orefold::forest
