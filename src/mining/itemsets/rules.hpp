#pragma once

#include "mining/itemsets/harvest.hpp"
#include "mining/itemsets/ratio.hpp"

namespace orefold::itemsets {

/// Its sides are numbers of itemsets.
struct FoundRule {
  double lift;
  Index count;
  Index antecedent;
  Index consequent;
};

struct FoundRules {
  Found itemsets;
  HostArray<FoundRule> rules{};  ///< In their documented order.

  RuleCounts counts_of(const FoundRule& rule) const {
    return {itemsets.vocabulary->baskets, rule.count, itemsets[rule.antecedent].count, itemsets[rule.consequent].count};
  }
};

/// From all the frequent itemsets. `consequent` ascends, and is empty unless it is fixed.
FoundRules derive_rules(Context& context, Found itemsets, const RuleOptions& options, Set consequent);

}  // namespace orefold::itemsets
