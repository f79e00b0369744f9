#include "mining/linear/device_map.cuh"
#include "mining/linear/passes.hpp"
#include "reduce/device_sums.cuh"

namespace orefold::linear {
namespace {

__global__ void scale_slopes(SlopeScaling scaling, Block block, double* outputs, gpu::SumsView view) {
  extern __shared__ unsigned shared[];
  const gpu::BlockSums sums(view, shared);
  for (Index row = gpu::first_item(); row < block.rows; row += gpu::item_step()) {
    double losses[loss_sum_count] = {};
    scaling.apply(block, row, outputs + row * scaling.outputs, losses);
    for (Index sum = 0; sum < loss_sum_count; ++sum) {
      if (losses[sum] != 0) sums.add(sum, losses[sum]);
    }
  }
  sums.flush();
}

/// A warp takes a row, and its lanes take the pairs of an entry and an output. The line of ones follows the entries.
__global__ void add_entry_slopes(Entries entries, const double* slopes, int outputs, const double* scales, Index ones,
                                 Index* sums) {
  for (Index number = gpu::first_item() / gpu::warp_size; number < entries.rows;
       number += gpu::item_step() / gpu::warp_size) {
    const SparseRow row = row_of(entries, number);
    for (Index item = gpu::lane(); item < (row.size + 1) * outputs; item += gpu::warp_size) {
      const Index at = item / outputs;
      const Index output = item - at * outputs;
      const Index line = at < row.size ? row.columns[at] : ones;
      const double factor = (at < row.size ? row.values[at] : 1) * scales[line];
      atomicAdd(reinterpret_cast<unsigned long long*>(sums + line * outputs + output),
                __double2ll_rn(factor * slopes[number * outputs + output]));
    }
  }
}

/// The CUDA step of a SparseSlopePass.
class CudaSparseSlopes final : public Step {
 public:
  CudaSparseSlopes(const SparseSlopePass& pass, Shard& shard)
      : context_(shard.context()),
        size_(pass.size()),
        map_(pass.slopes.map, shard),
        scaling_(pass.scaling(map_.arrays())),
        scales_(map_.arrays()(pass.column_scales)),
        sums_(map_.arrays().allocate<Index>(size_)),
        losses_(context_, shard.place(), "losses", 1, loss_sum_count, {-1074, 1024}) {
    gpu::clear(sums_, size_ * Index{sizeof(Index)});
  }

  void process(const Block& block, Reduction& /*reduction*/) override {
    map_.for_outputs(block, 0, [&](const Block& part, double* outputs) {
      gpu::launch(scale_slopes, gpu::grid_for(part.rows, losses_.view().shared_bytes()), scaling_, part, outputs,
                  losses_.view());
      gpu::launch(add_entry_slopes, gpu::grid_for(part.rows * gpu::warp_size), part.entries, outputs,
                  static_cast<int>(scaling_.outputs), scales_, map_.view().numbers, sums_);
    });
  }

  void finish(Reduction& reduction) override {
    reduction.get<Counts>(0).assign(context_, gpu::to_host(sums_, size_));
    losses_.add_to(context_, reduction.get<SumGroup>(1).totals());
  }

 private:
  Context& context_;
  Index size_;
  DeviceMap<double> map_;
  SlopeScaling scaling_;
  const double* scales_;
  Index* sums_;
  gpu::DeviceSums losses_;
};

}  // namespace

std::unique_ptr<Step> cuda_step(const SparseSlopePass& pass, Shard& shard) {
  return std::make_unique<CudaSparseSlopes>(pass, shard);
}

}  // namespace orefold::linear
