#include "engine/tile_sums.cuh"

namespace orefold::gpu {
namespace {

/// A warp adds up one sum's copies, into the first.
__global__ void add_copies(double* sums, Index size, Index copies) {
  for (Index index = first_item() / warp_size; index < size; index += item_step() / warp_size) {
    double total = 0;
    for (Index copy = lane(); copy < copies; copy += warp_size) total += sums[copy * size + index];
    for (int distance = warp_size / 2; distance > 0; distance /= 2)
      total += __shfl_xor_sync(all_lanes, total, distance);
    if (lane() == 0) sums[index] = total;
  }
}

}  // namespace

TileSums::TileSums(Shard& shard, const void* kernel, Grid grid, int tile_rows, Index size, Index scratch_bytes)
    : grid_(grid) {
  // The number of thread blocks decides the rounding, so the memory limit must have no say in it.
  constexpr Index most_bytes = Index{1} << 30;
  const Index sums_bytes = (size + likelihood_parts) * Index{sizeof(double)};
  const Index resident = prepare_kernel(kernel, grid.threads, grid.shared_bytes);
  const Index tiles = divide_up(shard.rows(), tile_rows);
  grid_.blocks = std::max<Index>(std::min({resident, tiles, most_bytes / (sums_bytes + scratch_bytes)}), 1);
  sums_ = shard.budget().allocate(grid_.blocks * sums_bytes, "the moments");
  scratch_ = shard.budget().allocate(grid_.blocks * scratch_bytes, "tiles of rows");
  clear(sums_.data(), grid_.blocks * sums_bytes);
  view_ = {tile_rows, size, scratch_bytes, sums_.data<double>(), scratch_.data()};
}

std::vector<double> TileSums::totals() const {
  const Index size = view_.size + likelihood_parts;
  launch(add_copies, grid_for(size * warp_size), view_.all_sums, size, grid_.blocks);
  return to_host(view_.all_sums, size);
}

}  // namespace orefold::gpu
