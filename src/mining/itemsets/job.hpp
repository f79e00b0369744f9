#pragma once

#include "engine/dataset.hpp"
#include "mining/itemsets/collector.hpp"

namespace orefold::itemsets {

/// Bundles what one search for itemsets needs.
struct MiningJob {
  Dataset& data;
  Place place;  ///< The counts are kept on this device, so its memory limits a pass too.
  const Vocabulary& vocabulary;
  Index entries;  ///< It counts the items in all baskets together.
  ItemsetConstraints constraints;
  ItemsetCollector& collector;

  Context& context() const { return data.context(); }
  Budget& budget() const { return context().budget(host); }

  /// Returns how many of `size` counts the next pass should take. Each count is expected to reach `updates`.
  Index counts_per_pass(Index size, Index side_bytes, double updates) const;
};

}  // namespace orefold::itemsets
