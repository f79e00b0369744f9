#pragma once

#include "mining/tree/binned/node_splitter.hpp"
#include "mining/tree/hybrid.hpp"

namespace orefold::tree {

/// Grows the subtrees of gathered nodes on the host's threads. A column of numbers may have 255 bins at most.
class BinnedGrower final : public DenseGrower {
 public:
  /// With `keeps_raw_values`, small nodes are split between their values, and not between bins.
  BinnedGrower(Dataset& data, const Quantiser& quantiser, bool keeps_raw_values)
      : DenseGrower(data, quantiser, true), keeps_raw_values_(keeps_raw_values) {}

  Place place() const override { return host; }
  Index least_rows() const override;
  Index most_rows() const override { return UINT32_MAX; }

 private:
  Index working_bytes(Index largest_rows, Index all_rows) const override;
  void grow(GrowingTree& tree, std::span<Node* const> nodes, NodeRowsGroup& gathered) override;

  bool keeps_raw_values_;
};

/// Grows the subtrees of some nodes of one tree, on all the host's threads.
void grow_placed(Context& context, GrowingTree& tree, const Quantiser& quantiser, bool keeps_raw_values,
                 std::vector<PlacedNode> waiting);

}  // namespace orefold::tree
