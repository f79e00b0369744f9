#pragma once

#include "mining/tree/entries/column_sweep.hpp"
#include "mining/tree/entries/entry_rows.hpp"

namespace orefold::tree {

/// Searches nodes of EntryRows for splits, on one thread. It finds a node's entries in the columns that it has drawn,
/// and has those swept.
class EntrySearch {
 public:
  /// With `keeps_raw_values`, small nodes are split between their values, and not between bins.
  EntrySearch(const Quantiser& quantiser, bool keeps_raw_values)
      : quantiser_(quantiser), keeps_raw_values_(keeps_raw_values), sweep_(quantiser) {}

  /// Offers the splits in one of so many parts of the node's present draw of columns.
  void search(const GrowingTree& tree, const Node& node, const EntryRows& entries, const DrawnRows& rows, Index part,
              Index parts, BestSplit& best_split);

  /// Returns a flag for each row, which for these rows says whether they go left.
  const std::uint8_t* sides_of(const EntryRows& entries, std::span<const SampledRow> rows,
                               const SplitCondition& condition);

 private:
  void search_by_columns(Index first, Index last);
  void search_by_rows(Index first, Index last, const DrawnRows& rows);
  void sort_found(std::size_t count);

  void keep(const EntryRows::ColumnEntry& entry, bool is_binned);
  void sweep(std::int32_t column);
  bool has_bins(Index column) const { return sees_bins_ && quantiser_.categories[column] == 0; }

  const Quantiser& quantiser_;
  bool keeps_raw_values_;
  ColumnSweep sweep_;
  const EntryRows* entries_ = nullptr;
  bool sees_bins_ = false;
  std::vector<std::int32_t> drawn_;       // It is empty if the node takes all the columns.
  std::vector<std::uint8_t> is_drawn_;    // It has a flag for each column, and none is set between searches.
  std::vector<std::uint32_t> positions_;  // It has each row's position in the node plus 1, or else 0.
  std::vector<std::uint8_t> goes_left_;
  std::vector<EntryRows::RowEntry> found_;
  std::vector<NodeEntry> kept_;
};

}  // namespace orefold::tree
