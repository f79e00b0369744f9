#include "engine/tile_sums.cuh"
#include "mining/classes/densities.cuh"
#include "mining/latent/pass.hpp"

namespace orefold::latent {
namespace {

constexpr int tile_rows = 128;  // A thread block has as many threads.

/// Column -1 is the class's own weight. No other thread adds to these sums, so the atomics only save waiting for each
/// one.
template <class T>
__device__ void add_weighted_statistics(const DensitiesView& model, const T* rows, Index count,
                                        const double* responsibilities, Index column, Index label, double* sums) {
  const auto add = [&](Index slot, double term) { atomicAdd(sums + slot * model.stride + label, term); };
  const auto responsibility_of = [&](Index row) { return responsibilities[row * model.classes + label]; };
  if (column < 0) {
    double weight = 0;
    for (Index row = 0; row < count; ++row) weight += responsibility_of(row);
    add(0, weight);
  } else if (model.slots.categories(column) > 0) {
    for (Index row = 0; row < count; ++row) {
      const Index slot = model.slots.of_category(column, rows[row * model.columns + column]);
      if (slot >= 0) add(slot, responsibility_of(row));
    }
  } else {
    GaussianSums<double> own{model.at<double>(model.slots.starts[column], label)};
    for (Index row = 0; row < count; ++row) own.add(rows[row * model.columns + column], responsibility_of(row));
    own.for_slots(model.slots.starts[column], add);
  }
}

template <class T>
__global__ void add_expected_statistics(DensitiesView model, Block block, gpu::TilesView tiles) {
  auto* responsibilities = reinterpret_cast<double*>(tiles.scratch());  // These are [row][class].
  const Index classes = model.classes;
  for (Index first = tiles.first(block); first < block.rows; first += tiles.step()) {
    const T* rows = static_cast<const T*>(block.values) + first * model.columns;
    const Index count = min(Index{tile_rows}, block.rows - first);
    for (Index item = threadIdx.x; item < count * classes; item += tile_rows) {
      responsibilities[item] = independent_joint<double>(model, rows + item / classes * model.columns, item % classes);
    }
    __syncthreads();

    const int own = threadIdx.x;
    tiles.add_log_likelihood(
        own < count ? to_responsibilities(model, responsibilities + own * classes, block.weight(first + own)) : 0);
    __syncthreads();

    for (Index item = threadIdx.x; item < (model.columns + 1) * classes; item += tile_rows) {
      add_weighted_statistics(model, rows, count, responsibilities, item / classes - 1, item % classes, tiles.sums());
    }
    __syncthreads();
  }
}

/// The CUDA step of an ExpectationPass.
class CudaExpectation final : public Step {
 public:
  CudaExpectation(const ExpectationPass& pass, Shard& shard)
      : kernel_(shard.type() == Scalar::float32 ? add_expected_statistics<float> : add_expected_statistics<double>),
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

std::unique_ptr<Step> cuda_step(const ExpectationPass& pass, Shard& shard) {
  return std::make_unique<CudaExpectation>(pass, shard);
}

}  // namespace orefold::latent
