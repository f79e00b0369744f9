#include "mining/kmeans/cuda_labeller.cuh"

namespace orefold::kmeans {
namespace {

std::shared_ptr<const CudaCache> usable_cache(const Shard& shard, const Assignment& assignment) {
  auto cache = shard.peek_cache<CudaCache>();
  return cache && cache->drift.applies_to(assignment.centres, assignment.scale(shard.type())) ? cache : nullptr;
}

}  // namespace

std::shared_ptr<CudaCache> CudaCache::resume(Shard& shard, const Assignment& assignment) {
  auto cache = shard.take_cache<CudaCache>();
  return cache && cache->drift.applies_to(assignment.centres, assignment.scale(shard.type())) ? cache : nullptr;
}

std::shared_ptr<CudaCache> CudaCache::start(Shard& shard, const ValueRange& value_range, Index clusters) {
  const BitRange weights = value_range.weights.or_else(BitRange::between(1, 1, Scalar::float32));
  const BitRange totals = value_range.values.times(value_range.weights).or_else(weights).summed(shard.rows());
  auto cache = std::make_shared<CudaCache>(CudaCache{
      .drift = Drift({}, 0),
      .totals = gpu::DeviceSums(shard.context(), shard.place(), "cluster sums", clusters, shard.columns() + 1, totals),
      .labels = shard.budget().allocate_if_spare(shard.rows() * Index{sizeof(Label)}),
      .margins = shard.budget().allocate_if_spare(shard.rows() * Index{sizeof(float)}),
  });
  if (!cache->margins) cache->labels = {};
  return cache;
}

LabelJob CudaCache::job_for(const Block& block) const {
  LabelJob job{.block = block, .sums = totals.view()};
  if (labels) {
    job.labels = labels.data<Label>() + block.offset;
    job.margins = margins.data<float>() + block.offset;
    job.writes_margins = true;
  }
  return job;
}

CudaLabeller::CudaLabeller(Shard& shard, const Assignment& assignment, std::shared_ptr<const CudaCache> cache)
    : budget_(shard.budget()),
      cache_(std::move(cache)),
      drift_(cache_ ? cache_->drift.moved_to(assignment.centres)
                    : Drift(assignment.centres, assignment.scale(shard.type()))),
      travel_(gpu::to_device(budget_, drift_.travel, "the centres")) {
  if (needs_tensor_cores(assignment.centres)) {
    wide_.emplace(shard, assignment.centres, drift_.scale, cache_ ? cache_->sketches : nullptr);
  } else {
    narrow_.emplace(shard.context(), budget_, assignment.centres, drift_.scale);
  }
}

CudaLabeller::CudaLabeller(Shard& shard, const Assignment& assignment)
    : CudaLabeller(shard, assignment, usable_cache(shard, assignment)) {}

void CudaLabeller::run(LabelJob job) const {
  job.has_previous = cache_ != nullptr;
  job.travel = travel_.data<float>();
  if (wide_) return wide_->label(job);
  visit_real(job.block.type, [&]<class T>(T) { launch_labelling<T>(narrow_->view(), job); });
}

void CudaLabeller::label(const Block& block, Label* labels) {
  LabelJob job{.block = block, .labels = labels};
  if (cache_) {
    gpu::copy(labels, cache_->labels.data<Label>() + block.offset, block.rows * Index{sizeof(Label)});
    job.margins = cache_->margins.data<float>() + block.offset;
  }
  run(job);
}

void CudaLabeller::measure(const Block& block, Label* labels, double* distances) {
  label(block, labels);
  if (wide_) return wide_->distances_to_own(block, labels, distances);
  block.visit([&](const auto* rows) { narrow_->distances_to_own(rows, block.rows, labels, distances); });
}

}  // namespace orefold::kmeans
