#pragma once

// A thread block divides a chunk of rows between two lists. The order of the rows in a list does not affect any sum.

#include "core/cuda.cuh"
#include "mining/ensemble/quantisation.hpp"

namespace orefold::ensemble {

inline constexpr int partition_threads = 256;
inline constexpr int partition_items = 8;
inline constexpr Index partition_rows = partition_threads * partition_items;

/// Returns the position in its chunk of one of this thread's rows. A warp's rows are consecutive.
__device__ inline int partition_position(int item) {
  return (static_cast<int>(threadIdx.x) / gpu::warp_size * partition_items + item) * gpu::warp_size + gpu::lane();
}

/// Appends the flagged rows of all threads to a list of `*length` rows. Bit i of `flags` is for `rows[i]`.
__device__ inline void append_rows(const QuantisedRow (&rows)[partition_items], unsigned flags, QuantisedRow* list,
                                   unsigned* length) {
  constexpr int warps = partition_threads / gpu::warp_size;
  __shared__ unsigned counts[warps];
  __shared__ unsigned start;
  const unsigned warp = threadIdx.x / gpu::warp_size;
  const unsigned own = __reduce_add_sync(gpu::all_lanes, static_cast<unsigned>(__popc(flags)));
  if (gpu::lane() == 0) counts[warp] = own;
  __syncthreads();
  const unsigned count = gpu::lane() < warps ? counts[gpu::lane()] : 0;
  const unsigned total = __reduce_add_sync(gpu::all_lanes, count);
  if (threadIdx.x == 0) start = atomicAdd(length, total);
  list += __reduce_add_sync(gpu::all_lanes, gpu::lane() < warp ? count : 0);
  __syncthreads();
  list += start;
#pragma unroll
  for (int item = 0; item < partition_items; ++item) {
    const bool is_flagged = (flags >> item & 1) != 0;
    const unsigned lanes = __ballot_sync(gpu::all_lanes, is_flagged);
    if (is_flagged) list[__popc(lanes & ((1U << gpu::lane()) - 1))] = rows[item];
    list += __popc(lanes);
  }
}

}  // namespace orefold::ensemble
