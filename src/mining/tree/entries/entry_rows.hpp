#pragma once

#include "mining/tree/binned/binned_rows.hpp"
#include "mining/tree/entries/entry_passes.hpp"

namespace orefold::tree {

/// Holds gathered rows as entries, both by column and by row. A search takes whichever way has fewer to read.
class EntryRows {
 public:
  static constexpr Index most_entries = UINT32_MAX;

  /// A column's entries ascend by value, and its missing values come last.
  struct ColumnEntry {
    double value;
    std::uint32_t row;
    std::int32_t bin;
  };

  /// The column is in the high half, and the entry's position among all the ColumnEntries in the low half.
  using RowEntry = std::uint64_t;

  /// Gathers some nodes in one pass. Their rows are numbered node after node.
  EntryRows(Dataset& data, NodeEntries nodes, std::span<const Index> node_rows, Index entries);

  /// Returns the most memory that it takes, with the records and with the lists of one tree.
  static Index bytes(const Dataset& data, const Quantiser& quantiser, Index rows, Index entries);

  /// Returns the rows without their values.
  BinnedRowsView view() const { return {rows_.view(), nullptr}; }

  Index rows() const { return row_starts_.size() - 1; }
  Index columns() const { return column_starts_.size() - 1; }
  Index size() const { return by_column_.size(); }

  const ColumnEntry& operator[](Index position) const { return by_column_[position]; }
  std::span<const ColumnEntry> of_column(Index column) const {
    return {by_column_.data() + column_starts_[column], by_column_.data() + column_starts_[column + 1]};
  }
  std::span<const RowEntry> of_row(Index row) const {
    return {by_row_.data() + row_starts_[row], by_row_.data() + row_starts_[row + 1]};
  }

  /// Returns the targets or the labels, as [row][output].
  const double* targets() const { return targets_.data(); }

 private:
  void describe_rows(std::span<RowRecord* const> records, const Quantiser& quantiser);
  void list_by_column(Context& context, std::span<RowRecord* const> records, const Quantiser& quantiser);
  void list_by_row(Budget& budget);

  NodeRows rows_;
  HostArray<double> targets_;
  HostArray<std::uint32_t> column_starts_;
  HostArray<std::uint32_t> row_starts_;
  HostArray<ColumnEntry> by_column_;
  HostArray<RowEntry> by_row_;
};

}  // namespace orefold::tree
