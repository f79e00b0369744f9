#pragma once

#include <functional>
#include <memory>
#include <span>

#include "core/host_array.hpp"
#include "data/baskets/spillable_vector.hpp"
#include "data/baskets/vocabulary.hpp"
#include "data/source.hpp"

namespace orefold {

/// Views consecutive baskets, on either device. Each basket has ascending codes, and no code twice.
struct BasketRows {
  const Index* starts;  ///< There is one more offset than there are baskets. The first need not be zero.
  Item* items;          ///< It points to the first basket's first item.
  Index count;

  OREFOLD_SHARED Item* begin(Index row) const { return items + (starts[row] - starts[0]); }
  OREFOLD_SHARED Index size(Index row) const { return starts[row + 1] - starts[row]; }
  OREFOLD_SHARED Index entries() const { return starts[count] - starts[0]; }
  std::span<Item> operator[](Index row) const { return {begin(row), static_cast<std::size_t>(size(row))}; }
};

/// Holds the baskets of this process, in memory or in temporary files. They never change once they have their
/// vocabulary.
class BasketStore {
 public:
  /// Holds what one thread has read from the files.
  struct Scratch {
    HostArray<Index> starts;
    HostArray<Item> items;
  };

  /// This callback takes the number of the first basket, and the baskets.
  using UseRows = std::function<void(Index, const BasketRows&)>;

  BasketStore() {
    constexpr Index first_start = 0;
    starts.append(&first_start, 1);
  }

  Index size() const { return starts.size() - 1; }
  Index bytes() const { return starts.bytes() + items.bytes(); }
  bool is_on_disk() const { return starts.is_on_disk() || items.is_on_disk(); }

  /// Returns a view of these baskets, which must not be on disk.
  BasketRows rows(Index first, Index count) const {
    return {starts.data() + first, items.data() + starts.data()[first], count};
  }

  /// Calls `use` on pieces that cover these baskets.
  void visit(Index first, Index count, Budget& budget, Scratch& scratch, const UseRows& use) const;

  /// Returns roughly the size that a thread's Scratch grows to.
  Index scratch_bytes() const { return is_on_disk() ? 2 * piece_bytes : 0; }

  SpillableVector<Index> starts;
  SpillableVector<Item> items;
  std::shared_ptr<const Vocabulary> vocabulary;

 private:
  static constexpr Index piece_bytes = 1 << 18;
};

/// Returns a source with the baskets attached. Its one column is a placeholder that gives the number of rows.
std::shared_ptr<Source> source_of(std::shared_ptr<const BasketStore> baskets);

}  // namespace orefold
