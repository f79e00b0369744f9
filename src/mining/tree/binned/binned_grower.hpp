#pragma once

#include "mining/tree/hybrid.hpp"

namespace orefold::tree {

/// Grows the subtrees of gathered nodes on the host's threads. A column of numbers may have 255 bins at most.
class BinnedGrower final : public SubtreeGrower {
 public:
  /// With `keeps_raw_values`, small nodes are split between their values, and not between bins.
  BinnedGrower(Dataset& data, const Quantiser& quantiser, bool keeps_raw_values)
      : data_(data), quantiser_(quantiser), keeps_raw_values_(keeps_raw_values) {}

  NodeRowsPass pass() const override { return {{}, quantiser_, data_.type(), true}; }
  Place place() const override { return host; }
  Index least_rows() const override;
  Index most_rows() const override { return UINT32_MAX; }
  Index working_bytes(Index largest_rows, Index all_rows) const override;

  void grow(GrowingTree& tree, std::span<Node* const> nodes, NodeRowsGroup& gathered) override;

 private:
  Dataset& data_;
  const Quantiser& quantiser_;
  bool keeps_raw_values_;
};

}  // namespace orefold::tree
