#include "core/cuda.cuh"
#include "core/ordered_key.hpp"
#include "mining/classes/two_values.hpp"

namespace orefold {
namespace {

/// A stale read only costs an atomic operation that changes nothing.
__device__ void lower_to(Index* minimum, Index key) {
  if (key < __ldcg(minimum)) atomicMin(reinterpret_cast<long long*>(minimum), key);
}

template <class T>
__global__ void find_ranges(Block block, const Index* columns, Index count, Index* minima) {
  for (Index item = gpu::first_item(); item < block.rows * count; item += gpu::item_step()) {
    const Index row = item / count;
    const Index at = item - row * count;
    const double value = static_cast<const T*>(block.values)[row * block.columns + columns[at]];
    if (is_missing(value) || block.weight(row) == 0) continue;
    lower_to(minima + 2 * at, key_of(value));
    lower_to(minima + 2 * at + 1, key_of(-value));
  }
}

/// The CUDA step of a RangePass.
class CudaRanges final : public Step {
 public:
  CudaRanges(const RangePass& pass, Shard& shard)
      : context_(shard.context()),
        count_(std::ssize(pass.columns)),
        columns_(gpu::to_device(shard.budget(), pass.columns, "the columns' ranges")),
        minima_(gpu::to_device(shard.budget(), std::vector<Minimum>(2 * count_), "the columns' ranges")) {}

  void process(const Block& block, Reduction& /*reduction*/) override {
    block.visit([&]<class T>(const T* /*values*/) {
      gpu::launch(find_ranges<T>, gpu::grid_for(block.rows * count_), block, columns_.data<Index>(), count_,
                  minima_.data<Index>());
    });
  }

  void finish(Reduction& reduction) override {
    reduction.get<Minima>().assign(context_, gpu::to_host(minima_.data<Minimum>(), 2 * count_));
  }

 private:
  using Minimum = Min<Index>::State;

  Context& context_;
  Index count_;
  Buffer columns_;
  Buffer minima_;
};

}  // namespace

std::unique_ptr<Step> cuda_step(const RangePass& pass, Shard& shard) {
  return std::make_unique<CudaRanges>(pass, shard);
}

}  // namespace orefold
