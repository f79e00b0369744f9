#include "mining/kmeans/cuda_labeller.cuh"
#include "mining/kmeans/seeding_cache.hpp"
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
class CandidateSearch {
 public:
  /// The nearest candidates of one block's rows. The buffers own the arrays if the shard has no cache.
  struct Result {
    const Label* nearest = nullptr;
    const double* distances = nullptr;
    Buffer own_nearest;
    Buffer own_distances;
  };

  CandidateSearch(Shard& shard, const Assignment& all)
      : shard_(shard), all_(all), cache_(SeedingCache::resume_or_start(shard, all.centres)) {
    known_ = cache_ ? cache_->candidates.count() : 0;
    if (known_ == all.centres.count()) return;
    const Assignment added{all.centres.from(known_), all.value_range};
    labeller_ = shard.is_sparse() ? cuda_sparse_labeller(shard, added, Distances::exact)
                                  : std::make_unique<CudaLabeller>(shard, added, nullptr);
  }

  Result find(const Block& block) const {
    Result found;
    if (labeller_) {
      found.own_nearest = shard_.budget().allocate(block.rows * Index{sizeof(Label)}, "labels");
      found.own_distances = measured(*labeller_, shard_.budget(), block, found.own_nearest.data<Label>());
      found.nearest = found.own_nearest.data<Label>();
      found.distances = found.own_distances.data<double>();
    }
    if (!cache_) return found;
    Label* nearest = cache_->nearest.data<Label>() + block.offset;
    double* least = cache_->distances.data<double>() + block.offset;
    gpu::launch(keep_closer, gpu::grid_for(labeller_ ? block.rows : 0), found.nearest, found.distances, block.rows,
                static_cast<Label>(known_), nearest, least);
    return {nearest, least, {}, {}};
  }

  void keep() const { SeedingCache::keep(shard_, cache_, all_.centres); }

 private:
  Shard& shard_;
  const Assignment& all_;
  std::shared_ptr<SeedingCache> cache_;
  Index known_ = 0;
  std::unique_ptr<Labeller> labeller_;
};

class DrawStep final : public Step {
 public:
  DrawStep(const DrawPass& pass, Shard& shard)
      : budget_(shard.budget()), random_(pass.random), search_(shard, pass.assignment) {}

  void process(const Block& block, Reduction& reduction) override {
    const CandidateSearch::Result found = search_.find(block);
    const Buffer keys = budget_.allocate(block.rows * Index{sizeof(double)}, "random keys");
    gpu::launch(draw_keys, gpu::grid_for(block.rows), block, random_, found.distances, keys.data<double>());
    gpu::add_rows(budget_, reduction.get<TopGroup>().totals(), keys.data<double>(), block.rows, block.first_row);
  }

  void finish(Reduction& /*reduction*/) override { search_.keep(); }

 private:
  Budget& budget_;
  RandomStream random_;
  CandidateSearch search_;
};

class WeighStep final : public Step {
 public:
  WeighStep(const Assignment& all, Shard& shard)
      : context_(shard.context()),
        search_(shard, all),
        weights_(context_, shard.place(), "candidate weights", all.centres.count(), 1,
                 all.value_range.weights.summed(shard.rows())) {}

  void process(const Block& block, Reduction& /*reduction*/) override {
    const CandidateSearch::Result found = search_.find(block);
    gpu::launch(add_weights, gpu::grid_for(block.rows, weights_.view().shared_bytes()), block, found.nearest,
                weights_.view());
  }

  void finish(Reduction& reduction) override { weights_.add_to(context_, reduction.get<SumGroup>().totals()); }

 private:
  Context& context_;
  CandidateSearch search_;
  gpu::DeviceSums weights_;
};

}  // namespace

std::unique_ptr<Step> cuda_step(const DrawPass& pass, Shard& shard) {
  return std::make_unique<DrawStep>(pass, shard);
}

std::unique_ptr<Step> cuda_step(const WeighPass& pass, Shard& shard) {
  return std::make_unique<WeighStep>(pass.assignment, shard);
}

}  // namespace orefold::kmeans
