#include "mining/kmeans/cuda_labeller.cuh"

namespace orefold::kmeans {
namespace {

std::shared_ptr<const CudaMemory> usable_memory(const Shard& shard, const Assignment& assignment) {
  auto memory = shard.peek_cache<CudaMemory>();
  return memory && memory->drift.applies_to(assignment.centres, assignment.scale(shard.type())) ? memory : nullptr;
}

}  // namespace

CudaLabeller::CudaLabeller(Shard& shard, const Assignment& assignment, std::shared_ptr<const CudaMemory> memory)
    : budget_(shard.budget()),
      memory_(std::move(memory)),
      drift_(memory_ ? memory_->drift.moved_to(assignment.centres)
                     : Drift(assignment.centres, assignment.scale(shard.type()))),
      centres_(shard.context(), budget_, assignment.centres, drift_.scale),
      travel_(gpu::to_device(budget_, drift_.travel, "the centres")) {}

CudaLabeller::CudaLabeller(Shard& shard, const Assignment& assignment)
    : CudaLabeller(shard, assignment, usable_memory(shard, assignment)) {}

void CudaLabeller::launch(LabelJob job) const {
  job.has_previous = memory_ != nullptr;
  job.travel = travel_.data<float>();
  visit_real(job.block.type, [&]<class T>(T) { launch_labelling<T>(centres_.view(), job); });
}

void CudaLabeller::update(const Block& block, const CudaMemory& memory) const {
  LabelJob job{.block = block, .sums = memory.totals.view()};
  if (memory.labels) {
    job.labels = memory.labels.data<Label>() + block.offset;
    job.margins = memory.margins.data<float>() + block.offset;
    job.writes_margins = true;
  }
  launch(job);
}

void CudaLabeller::label(const Block& block, Label* labels) const {
  LabelJob job{.block = block, .labels = labels};
  if (memory_) {
    gpu::copy(labels, memory_->labels.data<Label>() + block.offset, block.rows * Index{sizeof(Label)});
    job.margins = memory_->margins.data<float>() + block.offset;
  }
  launch(job);
}

Buffer CudaLabeller::measure(const Block& block, Label* labels) const {
  label(block, labels);
  Buffer distances = budget_.allocate(block.rows * Index{sizeof(double)}, "distances");
  block.visit([&](const auto* rows) { centres_.distances_to_own(rows, block.rows, labels, distances.data<double>()); });
  return distances;
}

}  // namespace orefold::kmeans
