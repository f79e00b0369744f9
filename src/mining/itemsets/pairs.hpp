#pragma once

#include "mining/itemsets/job.hpp"

namespace orefold::itemsets {

/// Returns the number of codes, up to `most`, whose pairs fill a triangular matrix densely enough to be counted in one.
Item triangle_rows(const Vocabulary& vocabulary, Item most);

/// Returns the frequent pairs among the first `codes` codes, each with its rarer item first.
Level frequent_pairs(const MiningJob& job, Item codes);

}  // namespace orefold::itemsets
