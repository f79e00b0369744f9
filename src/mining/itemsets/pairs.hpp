#pragma once

#include "mining/itemsets/job.hpp"

namespace orefold::itemsets {

/// The number of codes, up to `most`, whose pairs fill a triangle well enough to be counted in one.
Item triangle_rows(const Vocabulary& vocabulary, Item most);

/// The frequent pairs among the first `codes`, each with its rarer item first.
Level frequent_pairs(const Job& job, Item codes);

}  // namespace orefold::itemsets
