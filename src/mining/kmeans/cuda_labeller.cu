#include "mining/kmeans/cuda_labeller.cuh"

namespace orefold::kmeans {
namespace {

std::shared_ptr<const CudaMemory> usable_memory(const Shard& shard, const Assignment& assignment) {
  auto memory = shard.peek_cache<CudaMemory>();
  return memory && memory->drift.applies_to(assignment.centres, assignment.scale(shard.type())) ? memory : nullptr;
}

}  // namespace

std::shared_ptr<CudaMemory> CudaMemory::resume(Shard& shard, const Assignment& assignment) {
  auto memory = shard.take_cache<CudaMemory>();
  return memory && memory->drift.applies_to(assignment.centres, assignment.scale(shard.type())) ? memory : nullptr;
}

std::shared_ptr<CudaMemory> CudaMemory::start(Shard& shard, const Extent& extent, Index clusters) {
  const BitRange weights = extent.weights.or_else(BitRange::between(1, 1, Scalar::float32));
  const BitRange totals = extent.values.times(extent.weights).or_else(weights).summed(shard.rows());
  auto memory = std::make_shared<CudaMemory>(CudaMemory{
      .drift = Drift({}, 0),
      .totals = gpu::DeviceSums(shard.context(), shard.place(), "cluster sums", clusters, shard.columns() + 1, totals),
      .labels = shard.budget().allocate_if_spare(shard.rows() * Index{sizeof(Label)}),
      .margins = shard.budget().allocate_if_spare(shard.rows() * Index{sizeof(float)}),
  });
  if (!memory->margins) memory->labels = {};
  return memory;
}

LabelJob CudaMemory::job_for(const Block& block) const {
  LabelJob job{.block = block, .sums = totals.view()};
  if (labels) {
    job.labels = labels.data<Label>() + block.offset;
    job.margins = margins.data<float>() + block.offset;
    job.writes_margins = true;
  }
  return job;
}

CudaLabeller::CudaLabeller(Shard& shard, const Assignment& assignment, std::shared_ptr<const CudaMemory> memory)
    : budget_(shard.budget()),
      memory_(std::move(memory)),
      drift_(memory_ ? memory_->drift.moved_to(assignment.centres)
                     : Drift(assignment.centres, assignment.scale(shard.type()))),
      travel_(gpu::to_device(budget_, drift_.travel, "the centres")) {
  if (needs_tensor_cores(assignment.centres)) {
    wide_.emplace(shard, assignment.centres, drift_.scale, memory_ ? memory_->sketches : nullptr);
  } else {
    narrow_.emplace(shard.context(), budget_, assignment.centres, drift_.scale);
  }
}

CudaLabeller::CudaLabeller(Shard& shard, const Assignment& assignment)
    : CudaLabeller(shard, assignment, usable_memory(shard, assignment)) {}

void CudaLabeller::run(LabelJob job) const {
  job.has_previous = memory_ != nullptr;
  job.travel = travel_.data<float>();
  if (wide_) return wide_->label(job);
  visit_real(job.block.type, [&]<class T>(T) { launch_labelling<T>(narrow_->view(), job); });
}

void CudaLabeller::label(const Block& block, Label* labels) const {
  LabelJob job{.block = block, .labels = labels};
  if (memory_) {
    gpu::copy(labels, memory_->labels.data<Label>() + block.offset, block.rows * Index{sizeof(Label)});
    job.margins = memory_->margins.data<float>() + block.offset;
  }
  run(job);
}

Buffer CudaLabeller::measure(const Block& block, Label* labels) const {
  label(block, labels);
  Buffer distances = budget_.allocate(block.rows * Index{sizeof(double)}, "distances");
  auto* out = distances.data<double>();
  if (wide_) {
    wide_->distances_to_own(block, labels, out);
  } else {
    block.visit([&](const auto* rows) { narrow_->distances_to_own(rows, block.rows, labels, out); });
  }
  return distances;
}

}  // namespace orefold::kmeans
