#pragma once

#include <bit>

#include "core/host_array.hpp"
#include "kernels/packed.hpp"
#include "mining/tree/node_rows.hpp"

namespace orefold::tree {

/// An entry stands for a row in one column's sorted list.
using Entry = std::uint64_t;

/// Packs and unpacks entries. From the lowest bits up, an entry has a key that sorts as the values do, the row's class,
/// and the row's number.
struct EntryLayout {
  int key_bits;
  int row_shift;

  static int bits_for(Index count) { return std::max<int>(std::bit_width(static_cast<Entry>(count - 1)), 1); }

  /// Returns the most rows for which a key still has room for a rank.
  static Index most_rows(Index classes) { return Index{1} << std::min((63 - bits_for(classes)) / 2, 30); }

  EntryLayout(Index rows, Index classes)
      : key_bits(64 - bits_for(rows) - bits_for(classes)), row_shift(64 - bits_for(rows)) {}

  OREFOLD_SHARED Entry make(Entry key, Label label, Index row) const {
    return key | static_cast<Entry>(label) << key_bits | static_cast<Entry>(row) << row_shift;
  }
  OREFOLD_SHARED Entry key(Entry entry) const { return entry & ((Entry{1} << key_bits) - 1); }
  OREFOLD_SHARED Label label(Entry entry) const {
    return static_cast<Label>(entry >> key_bits) & static_cast<Label>((Entry{1} << (row_shift - key_bits)) - 1);
  }
  OREFOLD_SHARED Index row(Entry entry) const { return static_cast<Index>(entry >> row_shift); }
};

/// Lists a node's rows in the order of each column, with missing values last, as SPRINT's attribute lists do (Shafer et
/// al., 1996).
class SortedLists {
 public:
  SortedLists(Context& context, const NodeRowsView& node_rows, Index classes);

  const NodeRowsView& node_rows() const { return node_rows_; }
  const EntryLayout& layout() const { return layout_; }
  Entry* of(Index column) const { return entries_.data() + column * node_rows_.capacity; }

  /// Returns those of these entries that have a value.
  std::span<const Entry> present(Index column, std::span<const Entry> entries) const;

  double value(Index column, Entry entry) const { return node_rows_.value(column, layout_.row(entry)); }

  /// Adds the entries' weights to `sums` in the evaluator's lanes, and their number to the last lane.
  void add(const SplitEvaluator& evaluator, std::span<const Entry> entries, Weight* sums) const;

  /// Moves the marked entries behind the others, as PackedKernels does. `marks` has a bit for each row.
  void partition(std::span<Entry> entries, const std::uint64_t* marks, Entry* spare) const {
    kernels_.part(entries.data(), std::ssize(entries), layout_.row_shift, marks, entries.data(), spare);
  }

  /// Partitions on all threads, which need some thousands of entries each. At most half may be marked.
  void partition(Context& context, std::span<Entry> entries, const std::uint64_t* marks);

 private:
  template <class T>
  void sort(Context* context, Index column, Entry* spare);
  void rank(Index column);

  const PackedKernels& kernels_;
  NodeRowsView node_rows_;
  EntryLayout layout_;
  HostArray<Entry> entries_;
  HostArray<Entry> spare_;  // It serves a column that the threads share.
  std::vector<Entry> missing_keys_;
};

}  // namespace orefold::tree
