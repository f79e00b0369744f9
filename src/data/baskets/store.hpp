#pragma once

#include <functional>
#include <memory>
#include <span>

#include "core/host_array.hpp"
#include "data/baskets/pile.hpp"
#include "data/baskets/vocabulary.hpp"
#include "data/source.hpp"

namespace orefold {

/// Consecutive baskets, on either device. Each has ascending codes, and none twice.
struct BasketRows {
  const Index* starts;  ///< One more than there are baskets. The first need not be zero.
  Item* items;          ///< From the first basket's.
  Index count;

  OREFOLD_SHARED Item* begin(Index row) const { return items + (starts[row] - starts[0]); }
  OREFOLD_SHARED Index size(Index row) const { return starts[row + 1] - starts[row]; }
  OREFOLD_SHARED Index entries() const { return starts[count] - starts[0]; }
  std::span<Item> operator[](Index row) const { return {begin(row), static_cast<std::size_t>(size(row))}; }
};

/// The baskets of this process, in memory or in temporary files. They never change once they have their vocabulary.
class BasketStore {
 public:
  /// Where one thread keeps what it reads from the files.
  struct Scratch {
    HostArray<Index> starts;
    HostArray<Item> items;
  };

  /// Takes the number of the first basket, and the rows.
  using UseRows = std::function<void(Index, const BasketRows&)>;

  BasketStore() {
    constexpr Index first_start = 0;
    starts.append(&first_start, 1);
  }

  Index size() const { return starts.size() - 1; }
  Index bytes() const { return starts.bytes() + items.bytes(); }
  bool is_on_disk() const { return starts.is_on_disk() || items.is_on_disk(); }

  /// Unless they are on disk.
  BasketRows rows(Index first, Index count) const {
    return {starts.data() + first, items.data() + starts.data()[first], count};
  }

  /// Calls `use` on pieces that cover these baskets.
  void visit(Index first, Index count, Budget& budget, Scratch& scratch, const UseRows& use) const;

  /// Roughly what a thread's Scratch grows to.
  Index scratch_bytes() const { return is_on_disk() ? 2 * piece_bytes : 0; }

  Pile<Index> starts;
  Pile<Item> items;
  std::shared_ptr<const Vocabulary> vocabulary;

 private:
  static constexpr Index piece_bytes = 1 << 18;
};

/// A source whose one column only stands for the rows, with the baskets attached.
std::shared_ptr<Source> source_of(std::shared_ptr<const BasketStore> baskets);

}  // namespace orefold
