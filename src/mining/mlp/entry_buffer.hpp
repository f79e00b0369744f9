#pragma once

#include <vector>

#include "core/memory.hpp"
#include "data/entries.hpp"

namespace orefold::mlp {

/// A copy of some sparse rows in one device's memory, which grows as pieces are appended.
class EntryBuffer {
 public:
  EntryBuffer(Budget& budget, Place place) : budget_(budget), place_(place) {}

  void clear() { starts_.resize(1); }

  /// The rows lie on the host or on this buffer's device.
  void append(const Entries& rows, Place from);

  /// Returns all the rows, which last until the next change.
  Entries view();

 private:
  /// Makes room for this many entries, and keeps those that there are.
  void reserve(Index count);

  Budget& budget_;
  Place place_;
  std::vector<Index> starts_{0};
  Index capacity_ = 0;
  Buffer indices_;
  Buffer values_;
  Buffer placed_starts_;
};

}  // namespace orefold::mlp
