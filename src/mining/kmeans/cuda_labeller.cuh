#pragma once

#include <memory>

#include "mining/kmeans/drift.hpp"
#include "mining/kmeans/labeller.hpp"
#include "mining/kmeans/wide_labeller.cuh"

namespace orefold::kmeans {

/// The cache that a GPU shard keeps from one LloydPass to the next.
struct CudaCache {
  Drift drift;  ///< Names the centres that the rest belongs to.
  gpu::DeviceSums totals;
  Buffer labels;  ///< It is empty, like the margins, if there was no room.
  Buffer margins;
  std::shared_ptr<RowSketches> sketches{};  ///< Only a WideLabeller makes them.

  /// Takes the shard's cache, or returns null if it has none that applies.
  static std::shared_ptr<CudaCache> resume(Shard& shard, const Assignment& assignment);

  /// Returns a new cache with sums of zero. Its drift and labels are yet to be set.
  static std::shared_ptr<CudaCache> start(Shard& shard, const ValueRange& value_range, Index clusters);

  /// Returns the job that labels a block into this cache, and updates its margins and totals.
  LabelJob job_for(const Block& block) const;
};

/// Labels the blocks of one pass, with the fused kernel or the tensor cores.
class CudaLabeller final : public Labeller {
 public:
  /// `cache` is null, or is filled and applies to the assignment.
  CudaLabeller(Shard& shard, const Assignment& assignment, std::shared_ptr<const CudaCache> cache);

  /// Uses the shard's cache if that helps, and leaves it as it is.
  CudaLabeller(Shard& shard, const Assignment& assignment);

  const Drift& drift() const { return drift_; }

  std::shared_ptr<RowSketches> keep_sketches() const { return wide_ ? wide_->keep_sketches() : nullptr; }

  /// Fills in the job's `has_previous` and `travel`, and runs it.
  void run(LabelJob job) const;

  void label(const Block& block, Label* labels) override;
  void measure(const Block& block, Label* labels, double* distances) override;

 private:
  Budget& budget_;
  std::shared_ptr<const CudaCache> cache_;
  Drift drift_;
  Buffer travel_;
  std::optional<gpu::DeviceCentres> narrow_;
  std::optional<WideLabeller> wide_;
};

inline std::unique_ptr<Labeller> cuda_labeller(Shard& shard, const Assignment& assignment, Distances distances) {
  if (shard.is_sparse()) return cuda_sparse_labeller(shard, assignment, distances);
  return std::make_unique<CudaLabeller>(shard, assignment);
}

/// Labels the rows, and returns each one's squared distance to its centre.
inline Buffer measured(Labeller& labeller, Budget& budget, const Block& block, Label* labels) {
  Buffer distances = budget.allocate(block.rows * Index{sizeof(double)}, "distances");
  labeller.measure(block, labels, distances.data<double>());
  return distances;
}

}  // namespace orefold::kmeans
