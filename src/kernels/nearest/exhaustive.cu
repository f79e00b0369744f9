// This kernel serves searches so small that the filters' launches would take longer than measuring every pair.

#include "kernels/nearest/search.cuh"

namespace orefold::gpu::nearest {
namespace {

constexpr int exhaustive_threads = 512;
constexpr int exhaustive_warps = exhaustive_threads / warp_size;

__device__ KeyedRow least_in_warp(KeyedRow entry) {
  for (int step = 1; step < warp_size; step *= 2) {
    const KeyedRow other{__shfl_xor_sync(all_lanes, entry.key, step), __shfl_xor_sync(all_lanes, entry.row, step)};
    if (other < entry) entry = other;
  }
  return entry;
}

/// A thread block takes one query at a time.
__global__ void __launch_bounds__(exhaustive_threads)
    measure_every_pair(const __grid_constant__ SearchSide queries, const __grid_constant__ SearchSide references,
                       KeyedRow* nearest) {
  __shared__ KeyedRow by_warp[exhaustive_warps];
  for (int position = blockIdx.x; position < queries.order.count; position += gridDim.x) {
    const int query = queries.order.at(position);
    KeyedRow best = no_entry();
    for (int place = threadIdx.x / quad; place < references.order.count; place += exhaustive_threads / quad) {
      const int row = references.order.at(place);
      const KeyedRow entry{quad_distance(queries.vectors, query, references.vectors, row), row};
      if (entry < best) best = entry;
    }
    best = least_in_warp(best);
    if (lane() == 0) by_warp[threadIdx.x / warp_size] = best;
    __syncthreads();
    best = least_in_warp(by_warp[lane() % exhaustive_warps]);
    if (threadIdx.x == 0) nearest[position] = best;
    __syncthreads();
  }
}

}  // namespace

bool is_exhaustive_faster(const SearchSide& queries, const SearchSide& references) {
  constexpr Index queries_at_once = 128;  // Fewer take as long, with multiprocessors to spare.
  constexpr Index most_differences = Index{1} << 25;
  const Index values = Index{references.order.count} * references.vectors.columns;
  return values <= most_differences / std::max<Index>(queries.order.count, queries_at_once);
}

void find_exhaustively(const SearchSide& queries, const SearchSide& references, KeyedRow* nearest) {
  launch(measure_every_pair, {queries.order.count, exhaustive_threads}, queries, references, nearest);
}

}  // namespace orefold::gpu::nearest
