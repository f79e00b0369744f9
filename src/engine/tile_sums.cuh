#pragma once

// On a GPU, tile t belongs to thread block t modulo their number. That block has totals of its own, and one thread
// alone adds to each. So the order of additions is fixed, however the rows are cut into launches.

#include "core/cuda.cuh"
#include "engine/shard.hpp"
#include "engine/tile_sums.hpp"

namespace orefold::gpu {

/// A kernel's view of TileSums.
struct TilesView {
  int rows;
  Index size;
  Index scratch_bytes;
  double* all_sums;
  std::byte* all_scratch;

  __device__ double* sums() const { return all_sums + blockIdx.x * (size + likelihood_parts); }
  __device__ std::byte* scratch() const { return all_scratch + blockIdx.x * scratch_bytes; }

  /// Returns the first row of this thread block's first tile, within the block.
  __device__ Index first(const Block& block) const {
    const Index earlier = block.offset / rows % gridDim.x;
    return (blockIdx.x + gridDim.x - earlier) % gridDim.x * rows;
  }

  __device__ Index step() const { return Index{gridDim.x} * rows; }

  /// Adds each lane's term. Whole warps call it, once for each tile.
  __device__ void add_log_likelihood(double term) const {
    for (int distance = warp_size / 2; distance > 0; distance /= 2) term += __shfl_xor_sync(all_lanes, term, distance);
    if (lane() == 0) atomicAdd(sums() + size + threadIdx.x / warp_size, term);
  }
};

/// The totals and scratch space of each thread block, for one pass on a GPU.
class TileSums {
 public:
  /// `grid.blocks` is ignored. Each thread block gets `scratch_bytes`, a multiple of 16, of global memory.
  TileSums(Shard& shard, const void* kernel, Grid grid, int tile_rows, Index size, Index scratch_bytes);

  const Grid& grid() const { return grid_; }
  const TilesView& view() const { return view_; }

  /// Adds up the thread blocks' sums. A pass calls one of these, once.
  std::vector<double> totals() const;
  void finish(Reduction& reduction) const { add_totals(totals(), reduction); }

 private:
  Grid grid_;
  Buffer sums_;
  Buffer scratch_;
  TilesView view_;
};

}  // namespace orefold::gpu
