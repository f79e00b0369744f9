#include "engine/moments.hpp"
#include "kernels/distance.hpp"
#include "reduce/device_sums.cuh"

namespace orefold {
namespace {

/// `mean` is null for plain sums.
template <class T>
__global__ void add_columns(const T* __restrict__ values, Block block, const double* mean, gpu::SumsView view) {
  extern __shared__ unsigned shared[];
  const gpu::BlockSums sums(view, shared);
  // A thread keeps to one column if the grid is wide enough, so that no step divides.
  const Index columns = block.columns;
  const Index column_step = min(columns, gpu::item_step());
  const Index row_step = gpu::item_step() / column_step;
  const Index first_row = gpu::first_item() / column_step;
  for (Index column = gpu::first_item() % column_step; column < columns && first_row < row_step;
       column += column_step) {
    for (Index row = first_row; row < block.rows; row += row_step) {
      const T value = values[row * columns + column];
      if (mean == nullptr) {
        sums.add_weighted(column, value, block.weight(row));
      } else {
        sums.add_weighted(column, add_squared_difference<double>(0, value, mean[column]), block.weight(row));
      }
    }
  }
  for (Index row = gpu::first_item(); row < block.rows && block.weights != nullptr; row += gpu::item_step()) {
    sums.add(columns, block.weights[row]);
  }
  if (gpu::first_item() == 0 && block.weights == nullptr) sums.add(columns, static_cast<double>(block.rows));
  sums.flush();
}

BitRange totals_range(const MomentPass& pass, Index rows) {
  const BitRange values = pass.extent.values;
  const BitRange terms = pass.mean.empty() ? values : values.minus(BitRange::of(pass.mean)).squared();
  const BitRange weights = pass.use_weights ? pass.extent.weights : BitRange{};
  return terms.times(weights).or_else(weights).summed(rows);
}

class CudaMoments final : public Step {
 public:
  CudaMoments(const MomentPass& pass, Shard& shard)
      : context_(shard.context()),
        use_weights_(pass.use_weights),
        sums_(context_, shard.place(), "column sums", 1, shard.columns() + 1, totals_range(pass, shard.rows())) {
    if (!pass.mean.empty()) mean_ = gpu::to_device(shard.budget(), pass.mean, "column means");
  }

  void process(const Block& block, Reduction& /*reduction*/) override {
    Block weighed = block;
    if (!use_weights_) weighed.weights = nullptr;
    block.visit([&]<class T>(const T* values) {
      gpu::launch(add_columns<T>, gpu::grid_for(block.rows * block.columns, sums_.view().shared_bytes()), values,
                  weighed, mean_.data<double>(), sums_.view());
    });
  }

  void finish(Reduction& reduction) override { sums_.add_to(context_, reduction.get<SumGroup>().totals()); }

 private:
  Context& context_;
  bool use_weights_;
  gpu::DeviceSums sums_;
  Buffer mean_;
};

}  // namespace

std::unique_ptr<Step> cuda_step(const MomentPass& pass, Shard& shard) {
  return std::make_unique<CudaMoments>(pass, shard);
}

}  // namespace orefold
