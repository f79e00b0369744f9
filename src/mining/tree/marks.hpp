#pragma once

#include "mining/tree/sorted_lists.hpp"

namespace orefold::tree {

/// A bit for each row, set while it moves to a smaller child. Each worker sets its own, so none shares a cache line.
class Marks {
 public:
  using Stretch = std::span<const Entry>;

  Marks(Context& context, const SortedLists& lists);

  /// Returns the worker's bits.
  const std::uint64_t* set(std::span<const Stretch> stretches, int worker);

  /// Together, the calls must name all that the worker has set.
  void clear(Stretch stretch, int worker);

  /// Marks these rows alone, on all threads. The bits are apart from the workers', and hold until the next call.
  const std::uint64_t* set_together(std::span<const Stretch> stretches);

 private:
  Context& context_;
  EntryLayout layout_;
  Index words_;
  std::vector<HostArray<std::uint64_t>> own_;
  HostArray<std::uint64_t> merged_;
};

}  // namespace orefold::tree
