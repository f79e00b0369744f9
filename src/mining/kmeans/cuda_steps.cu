#include "mining/kmeans/cuda_labeller.cuh"
#include "reduce/device_top_rows.cuh"

namespace orefold::kmeans {
namespace {

class LloydStep final : public Step {
 public:
  LloydStep(const LloydPass& pass, Shard& shard)
      : shard_(shard), cache_(CudaCache::resume(shard, pass.assignment)), labeller_(shard, pass.assignment, cache_) {
    if (cache_) return;
    cache_ = CudaCache::start(shard, pass.assignment.value_range, pass.assignment.centres.count());
    if (cache_->labels) cache_->sketches = labeller_.keep_sketches();
  }

  void process(const Block& block, Reduction& /*reduction*/) override { labeller_.run(cache_->job_for(block)); }

  void finish(Reduction& reduction) override {
    cache_->drift = labeller_.drift();
    cache_->totals.add_to(shard_.context(), reduction.get<SumGroup>().totals());
    if (cache_->labels) shard_.keep_cache(cache_);
  }

 private:
  Shard& shard_;
  std::shared_ptr<CudaCache> cache_;
  CudaLabeller labeller_;
};

__global__ void add_totals(Block block, const Label* __restrict__ labels, const double* __restrict__ distances,
                           gpu::SumsView inertia_view, gpu::SumsView sizes_view) {
  extern __shared__ unsigned shared[];
  const gpu::BlockSums inertia(inertia_view, shared);
  const gpu::BlockSums sizes(sizes_view, shared + inertia_view.shared_bytes() / 4);
  for (Index row = gpu::first_item(); row < block.rows; row += gpu::item_step()) {
    inertia.add_weighted(labels[row], distances[row], block.weight(row));
    if (!block.is_dropped(row)) sizes.add(labels[row], 1.0F);
  }
  inertia.flush();
  sizes.flush();
}

__global__ void negate(const double* distances, Index count, double* scores) {
  for (Index row = gpu::first_item(); row < count; row += gpu::item_step()) scores[row] = -distances[row];
}

BitRange inertia_range(const Assignment& assignment, Index rows) {
  const BitRange differences = assignment.value_range.values.minus(assignment.centres.range());
  return differences.squared().summed(assignment.centres.columns()).times(assignment.value_range.weights).summed(rows);
}

class LabelStep final : public Step {
 public:
  LabelStep(const LabelPass& pass, Shard& shard)
      : pass_(pass),
        shard_(shard),
        clusters_(pass.totals ? pass.assignment.centres.count() : 0),
        labeller_(cuda_labeller(shard, pass.assignment, distances_for(pass))),
        inertia_(shard.context(), shard.place(), "cluster inertia", clusters_, 1,
                 inertia_range(pass.assignment, shard.rows())),
        sizes_(shard.context(), shard.place(), "cluster sizes", clusters_, 1, BitRange{}.summed(shard.rows())) {}

  void process(const Block& block, Reduction& /*reduction*/) override {
    const bool outputs_labels = pass_.output == LabelPass::Output::labels;
    const Buffer own_labels =
        shard_.budget().allocate(outputs_labels ? 0 : block.rows * Index{sizeof(Label)}, "labels");
    Label* labels = outputs_labels ? reinterpret_cast<Label*>(block.output) : own_labels.data<Label>();
    if (!pass_.needs_distances()) return labeller_->label(block, labels);

    const Buffer distances = measured(*labeller_, shard_.budget(), block, labels);
    if (pass_.output == LabelPass::Output::scores) {
      gpu::launch(negate, gpu::grid_for(block.rows), distances.data<double>(), block.rows,
                  reinterpret_cast<double*>(block.output));
    }
    if (!pass_.totals) return;
    const Index shared_bytes = inertia_.view().shared_bytes() + sizes_.view().shared_bytes();
    gpu::launch(add_totals, gpu::grid_for(block.rows, shared_bytes), block, labels, distances.data<double>(),
                inertia_.view(), sizes_.view());
  }

  void finish(Reduction& reduction) override {
    inertia_.add_to(shard_.context(), reduction.get<SumGroup>().totals());
    ExactSums sizes(clusters_, 1);
    sizes_.add_to(shard_.context(), sizes);
    std::vector<Index> counts(clusters_);
    for (Index cluster = 0; cluster < clusters_; ++cluster)
      counts[cluster] = static_cast<Index>(sizes[cluster].rounded(0).value);
    reduction.get<Counts>(1).assign(shard_.context(), counts);
  }

 private:
  const LabelPass& pass_;
  Shard& shard_;
  Index clusters_;
  std::unique_ptr<Labeller> labeller_;
  gpu::DeviceSums inertia_;
  gpu::DeviceSums sizes_;
};

__global__ void to_farthest_keys(Block block, double* distances) {
  for (Index row = gpu::first_item(); row < block.rows; row += gpu::item_step()) {
    distances[row] = FarthestPass::key(distances[row], block.weight(row));
  }
}

}  // namespace

std::unique_ptr<Step> cuda_step(const LloydPass& pass, Shard& shard) {
  return std::make_unique<LloydStep>(pass, shard);
}

std::unique_ptr<Step> cuda_step(const LabelPass& pass, Shard& shard) {
  return std::make_unique<LabelStep>(pass, shard);
}

std::unique_ptr<Step> cuda_step(const FarthestPass& pass, Shard& shard) {
  Budget& budget = shard.budget();
  return step_from([&budget, labeller = cuda_labeller(shard, pass.assignment, Distances::exact)](const Block& block,
                                                                                                 Reduction& result) {
    const Buffer labels = budget.allocate(block.rows * Index{sizeof(Label)}, "labels");
    const Buffer keys = measured(*labeller, budget, block, labels.data<Label>());
    gpu::launch(to_farthest_keys, gpu::grid_for(block.rows), block, keys.data<double>());
    gpu::add_rows(budget, result.get<TopGroup>().totals(), keys.data<double>(), block.rows, block.first_row);
  });
}

std::unique_ptr<Step> cuda_step(const TransformPass& pass, Shard& shard) {
  if (shard.is_sparse()) return cuda_sparse_transform(pass, shard);
  gpu::DeviceCentres centres(shard.context(), shard.budget(), pass.assignment.centres,
                             pass.assignment.scale(shard.type()));
  return step_from([&pass, centres = std::move(centres)](const Block& block, Reduction& /*reduction*/) {
    block.visit([&](const auto* rows) {
      visit_real(pass.output, [&]<class Out>(Out) {
        centres.distances_to_all(rows, block.rows, reinterpret_cast<Out*>(block.output));
      });
    });
  });
}

}  // namespace orefold::kmeans
