#pragma once

#include "core/host_array.hpp"
#include "mining/forest/node_search.hpp"

namespace orefold::forest {

/// Grows one tree or subtree after another on one thread, depth first. So a small node's rows stay in the cache until
/// its subtree is done.
class CpuGrower {
 public:
  /// It needs this much memory for each row that it is given.
  static constexpr Index row_bytes = 2 * sizeof(SampledRow) + sizeof(Weight);

  CpuGrower(Context& context, const tree::Quantiser& quantiser, int worker);

  /// Draws the rows for the next `grow`, and returns their sums.
  tree::RootSums draw(const BinnedRowsView& data, const Bootstrap& bootstrap);

  /// Grows the subtree of the node that has the drawn rows.
  void grow(tree::GrowingTree& tree, tree::Node& root);

 private:
  tree::TargetMoments moments_of(std::span<const SampledRow> rows) const;
  bool split(tree::GrowingTree& tree, tree::Node& node, std::span<SampledRow> rows);
  bool partition(const tree::SplitCondition& condition, std::span<SampledRow> rows);

  Context& context_;
  const tree::Quantiser& quantiser_;
  int worker_;
  NodeSearch search_;
  BinnedRowsView data_{};
  HostArray<SampledRow> rows_;
  HostArray<SampledRow> spare_;
  HostArray<Weight> uppers_;
};

}  // namespace orefold::forest
