#pragma once

#include "engine/shard.hpp"
#include "mining/ensemble/cuda_histograms.cuh"
#include "mining/ensemble/growing_tree.hpp"

namespace orefold::ensemble {

/// Names a node and its histogram on the GPU, from which another histogram may first have to be taken.
struct SearchRequest {
  std::int32_t node;
  Index* words;
  const Index* subtracted = nullptr;
};

/// Finds the splits that `best_split` finds. Thresholds are searched on the GPU, and categories on the host.
class CudaSplitSearch {
 public:
  CudaSplitSearch(Shard& shard, const HistogramLayout& layout, const Options& options);

  /// Runs a batch that makes the histograms, and sets the `split` of each node.
  void search(gpu::LaunchBatch& batch, GrowingTree& tree, std::span<const SearchRequest> requests);

 private:
  void search_thresholds(gpu::LaunchBatch& batch, GrowingTree& tree, std::span<const SearchRequest> requests);
  void search_on_host(GrowingTree& tree, std::span<const SearchRequest> requests, Index block);

  Shard& shard_;
  const HistogramLayout& layout_;
  gpu::DeviceArrays arrays_;
  gpu::DeviceArrays scratch_;
  DeviceLayout device_layout_;
  const std::int32_t* categories_;
  const std::int8_t* monotonic_;
  std::vector<Index> blocks_with_categories_;
};

}  // namespace orefold::ensemble
