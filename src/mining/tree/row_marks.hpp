#pragma once

#include "mining/tree/sorted_lists.hpp"

namespace orefold::tree {

/// Holds a bit for each row, which is set while the row moves to a smaller child. Each worker has its own bits, so that
/// none shares a cache line.
class RowMarks {
 public:
  using EntrySpan = std::span<const Entry>;

  RowMarks(Context& context, const SortedLists& lists);

  /// Marks these rows, and returns the worker's bits.
  const std::uint64_t* set(std::span<const EntrySpan> stretches, int worker);

  /// Clears the worker's marks. Together, the calls must name every row that it has marked.
  void clear(EntrySpan stretch, int worker);

  /// Marks these rows and no others, on all threads. The bits are separate from the workers', and stay valid until the
  /// next call.
  const std::uint64_t* set_together(std::span<const EntrySpan> stretches);

 private:
  Context& context_;
  EntryLayout layout_;
  Index words_;
  std::vector<HostArray<std::uint64_t>> own_;
  HostArray<std::uint64_t> merged_;
};

}  // namespace orefold::tree
