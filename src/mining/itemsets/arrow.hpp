#pragma once

#include "data/arrow_abi.hpp"
#include "mining/itemsets/rules.hpp"

namespace orefold::itemsets {

/// Exports a result as an Arrow stream. The columns are built at once, on the context's threads, and own their memory.
void to_arrow(Context& context, const FoundItemsets& itemsets, ArrowArrayStream* out);
void to_arrow(Context& context, const FoundRules& rules, ArrowArrayStream* out);

}  // namespace orefold::itemsets
