#pragma once

#include "data/baskets/store.hpp"
#include "mining/itemsets/job.hpp"

namespace orefold::itemsets {

/// Roughly what `eclat` holds besides the baskets and its result.
Index eclat_bytes(const BasketStore& baskets, Index min_count);

/// Searches depth-first, on the host's threads. The pairs are counted first if the job's dataset is on a
/// GPU.
void eclat(const Job& job, const BasketStore& baskets);

}  // namespace orefold::itemsets
