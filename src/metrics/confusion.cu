#include "metrics/confusion.hpp"
#include "reduce/device_sums.cuh"

namespace orefold::metrics {
namespace {

template <class T>
__global__ void count_confusions(const __grid_constant__ ConfusionPass pass, const __grid_constant__ Block block,
                                 Index* cells) {
  for (Index row = gpu::first_item(); row < block.rows; row += gpu::item_step()) {
    pass.count<T>(block, row,
                  [&](Index truth, Index predicted) { gpu::count_up(cells + truth * pass.classes + predicted); });
  }
}

template <class T>
__global__ void weigh_confusions(const __grid_constant__ ConfusionPass pass, const __grid_constant__ Block block,
                                 gpu::SumsView cells) {
  extern __shared__ unsigned shared[];
  const gpu::BlockSums sums(cells, shared);
  for (Index row = gpu::first_item(); row < block.rows; row += gpu::item_step()) {
    pass.count<T>(block, row,
                  [&](Index truth, Index predicted) { sums.add(truth * pass.classes + predicted, block.weight(row)); });
  }
  sums.flush();
}

class CudaConfusionCounts final : public Step {
 public:
  CudaConfusionCounts(const ConfusionPass& pass, Shard& shard)
      : pass_(pass),
        shard_(shard),
        bytes_(pass.true_classes * pass.classes * Index{sizeof(Index)}),
        cells_(shard.budget().allocate(bytes_, "a confusion matrix")) {
    gpu::clear(cells_.data(), bytes_);
  }

  void process(const Block& block, Reduction& /*reduction*/) override {
    visit_real(block.type, [&]<class T>(T) {
      gpu::launch(count_confusions<T>, gpu::grid_for(block.rows), pass_, block, cells_.data<Index>());
    });
  }

  void finish(Reduction& reduction) override {
    Context& context = shard_.context();
    gpu::download(context.pool(), shard_.place(), reduction.get<Tallies>().overwrite(context), cells_.data(), bytes_);
  }

 private:
  ConfusionPass pass_;
  Shard& shard_;
  Index bytes_;
  Buffer cells_;
};

class CudaConfusionWeights final : public Step {
 public:
  CudaConfusionWeights(const ConfusionPass& pass, Shard& shard)
      : pass_(pass),
        context_(shard.context()),
        cells_(context_, shard.place(), "a confusion matrix", pass.true_classes, pass.classes,
               pass.weights.summed(shard.rows())) {}

  void process(const Block& block, Reduction& /*reduction*/) override {
    const gpu::Grid grid = gpu::grid_for(block.rows, cells_.view().shared_bytes());
    visit_real(block.type, [&]<class T>(T) { gpu::launch(weigh_confusions<T>, grid, pass_, block, cells_.view()); });
  }

  void finish(Reduction& reduction) override { cells_.add_to(context_, reduction.get<SumGroup>().totals()); }

 private:
  ConfusionPass pass_;
  Context& context_;
  gpu::DeviceSums cells_;
};

}  // namespace

std::unique_ptr<Step> cuda_step(const ConfusionPass& pass, Shard& shard) {
  if (pass.is_weighted) return std::make_unique<CudaConfusionWeights>(pass, shard);
  return std::make_unique<CudaConfusionCounts>(pass, shard);
}

}  // namespace orefold::metrics
