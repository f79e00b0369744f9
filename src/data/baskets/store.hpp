#pragma once

#include <memory>

#include "core/spillable_vector.hpp"
#include "data/baskets/vocabulary.hpp"
#include "data/entry_source.hpp"

namespace orefold {

/// Holds the baskets of this process, in memory or in temporary files. They never change once they have their
/// vocabulary. A basket is then a ragged row of ascending codes, with no code twice.
class BasketStore {
 public:
  BasketStore() {
    constexpr Index first_start = 0;
    starts.append(&first_start, 1);
  }

  Index size() const { return starts.size() - 1; }
  Index bytes() const { return starts.bytes() + items.bytes(); }
  bool is_on_disk() const { return starts.is_on_disk() || items.is_on_disk(); }

  EntryArrays arrays() const { return {size(), starts.stored(), items.stored()}; }

  SpillableVector<Index> starts;
  SpillableVector<Item> items;
  std::shared_ptr<const Vocabulary> vocabulary;
};

inline std::shared_ptr<Source> source_of(const std::shared_ptr<const BasketStore>& baskets) {
  return open_ragged(baskets->arrays(), baskets);
}

}  // namespace orefold
