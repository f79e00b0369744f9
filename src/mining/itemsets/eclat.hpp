#pragma once

#include "data/baskets/store.hpp"
#include "mining/itemsets/job.hpp"

namespace orefold::itemsets {

/// Returns roughly the bytes that `eclat` needs besides the baskets and its result.
Index eclat_bytes(const BasketStore& baskets, Index min_count);

/// Searches depth-first, on the host's threads. If the job's dataset is on a GPU, the pairs are counted first.
void eclat(const MiningJob& job, const BasketStore& baskets);

}  // namespace orefold::itemsets
