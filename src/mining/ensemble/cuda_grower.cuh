#pragma once

#include "mining/ensemble/cuda_split_search.cuh"
#include "mining/ensemble/histogram_jobs.hpp"
#include "mining/ensemble/resident_copy.hpp"

namespace orefold::ensemble {

inline DeviceBins bins_of(const ResidentCopy& copy) {
  return {copy.block(0), copy.stride(), copy.rows() * copy.stride()};
}

/// Grows trees on a ResidentCopy on the GPU. A node's rows are consecutive in one of two lists, and its children's take
/// the same positions in the other. The host waits once for each batch of nodes, for their best thresholds.
class CudaGrower {
 public:
  /// The histograms of a batch may take `histogram_bytes`, and those that are kept as much again.
  CudaGrower(Shard& shard, const ResidentCopy& copy, const HistogramLayout& layout, const Options& options,
             Index histogram_bytes);

  /// Returns the list in which the caller puts the root's rows.
  QuantisedRow* root_rows() const { return lists_[0]; }

  /// Grows a tree that has been started.
  void grow(GrowingTree& tree);

 private:
  /// Gives a histogram's memory back to the grower.
  struct Release {
    std::vector<Index*>* spare;
    void operator()(Index* words) const { spare->push_back(words); }
  };
  using Histogram = std::unique_ptr<Index, Release>;

  Histogram take_histogram();
  QuantisedRow* rows_of(const GrowingTree& tree, Index node) const {
    return lists_[tree[node].depth % 2] + starts_[node];
  }
  void divide_rows(const GrowingTree& tree, std::span<const std::int32_t> parents);
  void count_and_search(GrowingTree& tree, std::span<const HistogramJob> jobs);

  const ResidentCopy& copy_;
  gpu::DeviceArrays arrays_;
  gpu::LaunchBatch batch_;
  DeviceLayout layout_;
  CudaSplitSearch search_;
  QuantisedRow* lists_[2];
  Index most_histograms_;  // This limits both those of a batch and those that are kept.
  std::vector<Index> starts_;
  std::vector<Index*> spare_;
  std::map<std::int32_t, Histogram> kept_;
};

}  // namespace orefold::ensemble
