#pragma once

#include <memory>

#include "mining/kmeans/drift.hpp"
#include "mining/kmeans/wide_labeller.cuh"

namespace orefold::kmeans {

/// What a GPU shard keeps from one LloydPass to the next.
struct CudaMemory {
  Drift drift;  ///< Names the centres that the rest belongs to.
  gpu::DeviceSums totals;
  Buffer labels;  ///< Empty, like the margins, if there was no room.
  Buffer margins;
  std::shared_ptr<RowSketches> sketches{};  ///< Only of wide rows.

  /// Takes the shard's memory, or gives null if it has none that applies.
  static std::shared_ptr<CudaMemory> resume(Shard& shard, const Assignment& assignment);

  /// With sums of zero, and a drift and labels that are yet to be set.
  static std::shared_ptr<CudaMemory> start(Shard& shard, const Extent& extent, Index clusters);

  /// The job that labels a block into this memory, and updates its margins and totals.
  LabelJob job_for(const Block& block) const;
};

/// Labels the blocks of one pass.
class CudaLabeller {
 public:
  /// `memory` is null, or is filled and applies to the assignment.
  CudaLabeller(Shard& shard, const Assignment& assignment, std::shared_ptr<const CudaMemory> memory);

  /// Uses the shard's memory if that helps, and leaves it as it is.
  CudaLabeller(Shard& shard, const Assignment& assignment);

  const Drift& drift() const { return drift_; }

  std::shared_ptr<RowSketches> keep_sketches() const { return wide_ ? wide_->keep_sketches() : nullptr; }

  /// Does a job that lacks only what depends on the pass.
  void run(LabelJob job) const;

  void label(const Block& block, Label* labels) const;

  /// Also gives each row's squared distance to its centre.
  Buffer measure(const Block& block, Label* labels) const;

 private:
  Budget& budget_;
  std::shared_ptr<const CudaMemory> memory_;
  Drift drift_;
  Buffer travel_;
  std::optional<gpu::DeviceCentres> narrow_;
  std::optional<WideLabeller> wide_;
};

}  // namespace orefold::kmeans
