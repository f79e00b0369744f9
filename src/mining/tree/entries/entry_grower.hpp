#pragma once

#include "mining/tree/entries/entry_rows.hpp"
#include "mining/tree/hybrid.hpp"

namespace orefold::tree {

/// Grows the subtrees of nodes of sparse rows on the host's threads.
class EntryGrower final : public SubtreeGrower {
 public:
  /// With `keeps_raw_values`, small nodes are split between their values, and not between bins.
  EntryGrower(Dataset& data, const Quantiser& quantiser, bool keeps_raw_values)
      : data_(data), quantiser_(quantiser), keeps_raw_values_(keeps_raw_values) {}

  Index least_rows() const override { return keeps_raw_values_ ? most_small_rows : 0; }
  Index most_rows() const override { return UINT32_MAX; }
  Index bytes(Index largest_rows, Index rows, Index entries) const override;

  void measure(GrowingTree& tree, std::span<FrontierNode> nodes) override;
  void finish(GrowingTree& tree, std::span<Node* const> nodes, Index entries) override;

 private:
  NodeEntries entries_of(GrowingTree& tree, std::span<Node* const> nodes) const;

  Dataset& data_;
  const Quantiser& quantiser_;
  bool keeps_raw_values_;
};

/// Returns the size of all the rows. It throws an InputError if none has weight.
EntryCounts count_all_entries(Dataset& data, const Quantiser& quantiser);

/// Gathers all the rows, or returns null if they do not fit in memory. A tree that is not basic cannot do without them,
/// so for that it throws a LimitError.
std::unique_ptr<EntryRows> gather_all_entries(Dataset& data, const Quantiser& quantiser, const EntryCounts& counts);

/// Grows a whole tree that is not basic. `columns` draws from the root's stream.
std::unique_ptr<GrowingTree> grow_from_entries(Dataset& data, const Quantiser& quantiser, const Options& options,
                                               const ColumnSampler& columns, RandomStream random);

}  // namespace orefold::tree
