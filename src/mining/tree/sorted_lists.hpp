#pragma once

#include <bit>

#include "core/host_array.hpp"
#include "kernels/packed.hpp"
#include "mining/tree/piles.hpp"

namespace orefold::tree {

/// A row in one column's order.
using Entry = std::uint64_t;

/// From the lowest bits up, an entry has a key that is in the order of the values, the row's class, and its number.
struct EntryLayout {
  int key_bits;
  int row_shift;

  static int bits_for(Index count) { return std::max<int>(std::bit_width(static_cast<Entry>(count - 1)), 1); }

  /// A key must have room for a rank.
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

/// A pile's rows in the order of each column, with missing values last, as in SPRINT (Shafer et al., 1996).
class SortedLists {
 public:
  SortedLists(Context& context, const PileView& pile, Index classes);

  const PileView& pile() const { return pile_; }
  const EntryLayout& layout() const { return layout_; }
  Entry* of(Index column) const { return entries_.data() + column * pile_.capacity; }

  /// Those of these entries that have a value.
  std::span<const Entry> present(Index column, std::span<const Entry> entries) const;

  double value(Index column, Entry entry) const { return pile_.value(column, layout_.row(entry)); }

  /// Adds the entries' weights to the judge's lanes, and their number to the last.
  void add(const Judge& judge, std::span<const Entry> entries, Weight* sums) const;

  /// As in PackedKernels, with a mark for each row.
  void part(std::span<Entry> entries, const std::uint64_t* marks, Entry* spare) const {
    kernels_.part(entries.data(), std::ssize(entries), layout_.row_shift, marks, entries.data(), spare);
  }

  /// The same on all threads, which need some thousands of entries each. At most half may be marked.
  void part(Context& context, std::span<Entry> entries, const std::uint64_t* marks);

 private:
  template <class T>
  void sort(Context* context, Index column, Entry* spare);
  void rank(Index column);

  const PackedKernels& kernels_;
  PileView pile_;
  EntryLayout layout_;
  HostArray<Entry> entries_;
  HostArray<Entry> spare_;  // For a column that the threads share.
  std::vector<Entry> missing_keys_;
};

}  // namespace orefold::tree
