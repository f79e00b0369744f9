#include <optional>

#include "mining/kmeans/coverage.hpp"
#include "mining/kmeans/cuda_labeller.cuh"
#include "reduce/device_top_rows.cuh"

namespace orefold::kmeans {
namespace {

__global__ void keep_closer(const Label* labels, const double* distances, Index rows, Label known, Label* nearest,
                            double* least) {
  for (Index row = gpu::first_item(); row < rows; row += gpu::item_step()) {
    if (known > 0 && distances[row] >= least[row]) continue;
    nearest[row] = known + labels[row];
    least[row] = distances[row];
  }
}

/// `distances` is null while there are no candidates.
__global__ void draw_keys(Block block, RandomStream random, const double* distances, double* keys) {
  for (Index row = gpu::first_item(); row < block.rows; row += gpu::item_step()) {
    const double share = block.weight(row) * (distances != nullptr ? distances[row] : 1);
    keys[row] = DrawPass::key(random, block.first_row + row, share);
  }
}

__global__ void add_weights(Block block, const Label* nearest, gpu::SumsView view) {
  extern __shared__ unsigned shared[];
  const gpu::BlockSums sums(view, shared);
  for (Index row = gpu::first_item(); row < block.rows; row += gpu::item_step())
    sums.add(nearest[row], block.weight(row));
  sums.flush();
}

/// Finds each row's nearest candidate.
class Cover {
 public:
  /// For one block. The buffers own the arrays if the shard has no coverage.
  struct Found {
    const Label* nearest = nullptr;
    const double* distances = nullptr;
    Buffer own_nearest;
    Buffer own_distances;
  };

  Cover(Shard& shard, const Assignment& all)
      : shard_(shard), all_(all), coverage_(Coverage::resume_or_start(shard, all.centres)) {
    known_ = coverage_ ? coverage_->candidates.count() : 0;
    if (known_ < all.centres.count()) labeller_.emplace(shard, Coverage::added(all, known_), nullptr);
  }

  Found find(const Block& block) const {
    Found found;
    if (labeller_) {
      found.own_nearest = shard_.budget().allocate(block.rows * Index{sizeof(Label)}, "labels");
      found.own_distances = labeller_->measure(block, found.own_nearest.data<Label>());
      found.nearest = found.own_nearest.data<Label>();
      found.distances = found.own_distances.data<double>();
    }
    if (!coverage_) return found;
    Label* nearest = coverage_->nearest.data<Label>() + block.offset;
    double* least = coverage_->distances.data<double>() + block.offset;
    gpu::launch(keep_closer, gpu::grid_for(labeller_ ? block.rows : 0), found.nearest, found.distances, block.rows,
                static_cast<Label>(known_), nearest, least);
    return {nearest, least, {}, {}};
  }

  void keep() const { Coverage::keep(shard_, coverage_, all_.centres); }

 private:
  Shard& shard_;
  const Assignment& all_;
  std::shared_ptr<Coverage> coverage_;
  Index known_ = 0;
  std::optional<CudaLabeller> labeller_;
};

class Draw final : public Step {
 public:
  Draw(const DrawPass& pass, Shard& shard)
      : budget_(shard.budget()), random_(pass.random), cover_(shard, pass.assignment) {}

  void process(const Block& block, Reduction& reduction) override {
    const Cover::Found found = cover_.find(block);
    const Buffer keys = budget_.allocate(block.rows * Index{sizeof(double)}, "random keys");
    gpu::launch(draw_keys, gpu::grid_for(block.rows), block, random_, found.distances, keys.data<double>());
    gpu::add_rows(budget_, reduction.get<TopGroup>().totals(), keys.data<double>(), block.rows, block.first_row);
  }

  void finish(Reduction& /*reduction*/) override { cover_.keep(); }

 private:
  Budget& budget_;
  RandomStream random_;
  Cover cover_;
};

class Weigh final : public Step {
 public:
  Weigh(const Assignment& all, Shard& shard)
      : context_(shard.context()),
        cover_(shard, all),
        weights_(context_, shard.place(), "candidate weights", all.centres.count(), 1,
                 all.extent.weights.summed(shard.rows())) {}

  void process(const Block& block, Reduction& /*reduction*/) override {
    const Cover::Found found = cover_.find(block);
    gpu::launch(add_weights, gpu::grid_for(block.rows, weights_.view().shared_bytes()), block, found.nearest,
                weights_.view());
  }

  void finish(Reduction& reduction) override { weights_.add_to(context_, reduction.get<SumGroup>().totals()); }

 private:
  Context& context_;
  Cover cover_;
  gpu::DeviceSums weights_;
};

}  // namespace

std::unique_ptr<Step> cuda_step(const DrawPass& pass, Shard& shard) {
  return std::make_unique<Draw>(pass, shard);
}

std::unique_ptr<Step> cuda_step(const WeighPass& pass, Shard& shard) {
  return std::make_unique<Weigh>(pass.assignment, shard);
}

}  // namespace orefold::kmeans
