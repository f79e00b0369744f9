#pragma once

#include <memory>

#include "kernels/cuda/centres.cuh"
#include "mining/kmeans/drift.hpp"
#include "mining/kmeans/passes.hpp"
#include "reduce/device_sums.cuh"

namespace orefold::kmeans {

/// What a GPU shard keeps from one LloydPass to the next.
struct CudaMemory {
  Drift drift;  ///< Names the centres that the rest belongs to.
  gpu::DeviceSums totals;
  Buffer labels;  ///< Empty, like the margins, if there was no room.
  Buffer margins;
};

/// One block's work for the fused kernel. Every array starts at the block's first row.
struct LabelJob {
  Block block;
  Label* labels = nullptr;    ///< May be null if there are no previous labels.
  bool has_previous = false;  ///< Whether `labels` and `margins` hold what the last pass left.
  float* margins = nullptr;
  bool writes_margins = false;
  const float* travel = nullptr;
  gpu::SumsView sums;  ///< If set, rows that change cluster move between these.
};

/// Queues the kernel that skips the rows whose labels hold, labels the rest, and updates the sums, in one read.
template <class T>
void launch_labelling(const gpu::CentresView& centres, const LabelJob& job);

/// Labels the blocks of one pass.
class CudaLabeller {
 public:
  /// `memory` is null, or is filled and applies to the assignment.
  CudaLabeller(Shard& shard, const Assignment& assignment, std::shared_ptr<const CudaMemory> memory);

  /// Uses the shard's memory if that helps, and leaves it as it is.
  CudaLabeller(Shard& shard, const Assignment& assignment);

  const Drift& drift() const { return drift_; }

  /// Labels the block into `memory`, and updates its margins and totals.
  void update(const Block& block, const CudaMemory& memory) const;

  void label(const Block& block, Label* labels) const;

  /// Also gives each row's squared distance to its centre.
  Buffer measure(const Block& block, Label* labels) const;

 private:
  void launch(LabelJob job) const;

  Budget& budget_;
  std::shared_ptr<const CudaMemory> memory_;
  Drift drift_;
  gpu::DeviceCentres centres_;
  Buffer travel_;
};

}  // namespace orefold::kmeans
