#pragma once

#include "engine/dataset.hpp"
#include "mining/itemsets/harvest.hpp"

namespace orefold::itemsets {

/// One search of some baskets.
struct Job {
  Dataset& data;
  Place place;  ///< Of the counts, whose memory limits a pass too.
  const Vocabulary& vocabulary;
  Index entries;  ///< The items in all baskets together.
  Goal goal;
  Harvest& harvest;

  Context& context() const { return data.context(); }
  Budget& budget() const { return context().budget(host); }

  /// How many of `size` counts the next pass should take. Each is expected to reach `updates`.
  Index counts_per_pass(Index size, Index side_bytes, double updates) const;
};

}  // namespace orefold::itemsets
