#include "mining/itemsets/cuda_counts.cuh"
#include "mining/itemsets/passes.hpp"

namespace orefold::itemsets {
namespace {

constexpr int pair_threads = 1024;

/// A warp takes a basket, and a lane every 32nd of its pairs. The first `hot` elements of a triangle are the pairs of
/// the most common items, which each thread block counts in its shared memory.
__global__ void __launch_bounds__(pair_threads)
    count_pairs(Entries rows, PairCells cells, bool is_triangle, int hot, DeviceCounts::Count* counts) {
  extern __shared__ unsigned hot_counts[];
  for (int cell = threadIdx.x; cell < hot; cell += pair_threads) hot_counts[cell] = 0;
  __syncthreads();
  for (Index row = gpu::first_item() / gpu::warp_size; row < rows.rows; row += gpu::item_step() / gpu::warp_size) {
    const Item* basket = rows.begin(row);
    const auto size = static_cast<int>(rows.size(row));
    int position = 1;
    while (position < size && basket[position] < cells.first) ++position;
    for (int partner = gpu::lane();; partner += gpu::warp_size) {
      for (; partner >= position; ++position) partner -= position;
      if (position >= size || basket[position] >= cells.last) break;
      const Item rare = basket[position];
      const Index cell =
          is_triangle ? cells.start_of_row(rare) + basket[partner] : cells.in_ranges(rare, basket[partner]);
      if (cell >= hot) {
        atomicAdd(counts + cell, 1);
      } else if (cell != PairCells::none) {
        atomicAdd(hot_counts + cell, 1);
      }
    }
  }
  __syncthreads();
  for (int cell = threadIdx.x; cell < hot; cell += pair_threads) {
    if (hot_counts[cell] != 0) atomicAdd(counts + cell, hot_counts[cell]);
  }
}

class CudaPairs final : public Step {
 public:
  CudaPairs(const PairPass& pass, Shard& shard)
      : pass_(pass),
        counts_(shard, pass.size()),
        row_starts_(gpu::to_device(shard.budget(), pass.row_starts, "the candidates")),
        ranges_(gpu::to_device(shard.budget(), pass.ranges, "the candidates")) {}

  void process(const Block& block, Reduction& /*reduction*/) override {
    const PairCells cells{pass_.first, pass_.last, pass_.shift, row_starts_.data<Index>(), ranges_.data<Item>()};
    // Half of the shared memory leaves room for a second thread block.
    const Index hot = pass_.is_triangle() ? std::min(pass_.size(), gpu::most_shared_bytes() / 2 / 4) : 0;
    const gpu::Grid grid{divide_up(block.rows, pair_threads / gpu::warp_size), pair_threads, 4 * hot};
    gpu::launch(count_pairs, grid, block.entries, cells, pass_.is_triangle(), static_cast<int>(hot), counts_.data());
  }

  void finish(Reduction& reduction) override { counts_.download(reduction.get<Counts>()); }

 private:
  const PairPass& pass_;
  DeviceCounts counts_;
  Buffer row_starts_;
  Buffer ranges_;
};

}  // namespace

std::unique_ptr<Step> cuda_step(const PairPass& pass, Shard& shard) {
  return std::make_unique<CudaPairs>(pass, shard);
}

}  // namespace orefold::itemsets
