#include "mining/classes/densities.cuh"
#include "mining/classes/tile_sums.cuh"
#include "mining/latent/pass.hpp"

namespace orefold::latent {
namespace {

constexpr int tile_rows = 128;  // And as many threads.

template <class T>
__global__ void share_rows(DensitiesView model, Block block, gpu::TilesView tiles) {
  auto* shares = reinterpret_cast<double*>(tiles.scratch());  // [row][class]
  const Index classes = model.classes;
  for (Index first = tiles.first(block); first < block.rows; first += tiles.step()) {
    const T* rows = static_cast<const T*>(block.values) + first * model.columns;
    const Index count = min(Index{tile_rows}, block.rows - first);
    for (Index item = threadIdx.x; item < count * classes; item += tile_rows) {
      shares[item] = independent_joint<double>(model, rows + item / classes * model.columns, item % classes);
    }
    __syncthreads();

    double log_likelihood = 0;
    if (threadIdx.x < count) {
      double* own = shares + threadIdx.x * classes;
      const double weight = block.weight(first + threadIdx.x);
      Evidence evidence(model, own);
      evidence.normalise(own, classes, least_log_share<double>, own);
      for (Index label = 0; label < classes; ++label) own[label] *= weight;
      log_likelihood = weight * evidence.bounded_log_likelihood();
    }
    tiles.add_log_likelihood(log_likelihood);
    __syncthreads();

    // Column -1 is the class's own weight. The atomics have no rival, and only save waiting for each sum.
    for (Index item = threadIdx.x; item < (model.columns + 1) * classes; item += tile_rows) {
      const Index column = item / classes - 1;
      const Index label = item % classes;
      const auto add = [&](Index slot, double term) { atomicAdd(tiles.sums() + slot * model.stride + label, term); };
      for (Index row = 0; row < count; ++row) {
        const double share = shares[row * classes + label];
        if (column < 0) add(0, share);
        if (column >= 0) share_out(model, column, rows[row * model.columns + column], label, share, add);
      }
    }
    __syncthreads();
  }
}

class CudaShares final : public Step {
 public:
  CudaShares(const SharePass& pass, Shard& shard)
      : kernel_(shard.type() == Scalar::float32 ? share_rows<float> : share_rows<double>),
        model_(shard.budget(), pass.model),
        sums_(shard, reinterpret_cast<const void*>(kernel_), {0, tile_rows}, tile_rows, pass.size(),
              8 * tile_rows * pass.model.classes) {}

  Needs needs() const override { return {tile_rows}; }

  void process(const Block& block, Reduction& /*reduction*/) override {
    gpu::launch(kernel_, sums_.grid(), model_.view(), block, sums_.view());
  }

  void finish(Reduction& reduction) override { sums_.finish(reduction); }

 private:
  void (*kernel_)(DensitiesView, Block, gpu::TilesView);
  gpu::DeviceDensities model_;
  gpu::TileSums sums_;
};

}  // namespace

std::unique_ptr<Step> cuda_step(const SharePass& pass, Shard& shard) {
  return std::make_unique<CudaShares>(pass, shard);
}

}  // namespace orefold::latent
