#include "core/cuda.cuh"
#include "engine/shard.hpp"
#include "engine/statistics/column_use.hpp"
#include "reduce/operation_group.hpp"

namespace orefold {
namespace {

__global__ void count_entries(Entries entries, Index* counts) {
  for (Index at = entries.first(0) + gpu::first_item(); at < entries.first(entries.rows); at += gpu::item_step())
    atomicAdd(reinterpret_cast<unsigned long long*>(counts + entries.indices[at]), 1ULL);
}

class CudaColumnUse final : public Step {
 public:
  CudaColumnUse(const ColumnUsePass& pass, Shard& shard)
      : shard_(shard), counts_(gpu::to_device(shard.budget(), std::vector<Index>(pass.width), "the columns")) {}

  void process(const Block& block, Reduction& /*reduction*/) override {
    gpu::launch(count_entries, gpu::grid_for(block.entries.count), block.entries, counts_.data<Index>());
  }

  void finish(Reduction& reduction) override {
    reduction.get<Counts>().assign(shard_.context(), gpu::to_host(counts_.data<Index>(), shard_.width()));
  }

 private:
  Shard& shard_;
  Buffer counts_;
};

}  // namespace

std::unique_ptr<Step> cuda_step(const ColumnUsePass& pass, Shard& shard) {
  return std::make_unique<CudaColumnUse>(pass, shard);
}

}  // namespace orefold
