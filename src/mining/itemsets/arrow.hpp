#pragma once

#include "data/arrow_abi.hpp"
#include "mining/itemsets/rules.hpp"

namespace orefold::itemsets {

/// The stream's columns are built at once, on the context's threads, and own their memory.
void to_arrow(Context& context, const Found& itemsets, ArrowArrayStream* out);
void to_arrow(Context& context, const FoundRules& rules, ArrowArrayStream* out);

}  // namespace orefold::itemsets
