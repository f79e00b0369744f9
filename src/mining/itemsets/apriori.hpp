#pragma once

#include "mining/itemsets/job.hpp"

namespace orefold::itemsets {

/// Finds the itemsets of each length in turn, by passes alone.
void apriori(const MiningJob& job);

}  // namespace orefold::itemsets
