#pragma once

#include <tuple>

#include "mining/itemsets/collector.hpp"
#include "mining/itemsets/ratio.hpp"

namespace orefold::itemsets {

/// Stores a rule as a record whose key sorts rules into their documented order. Its sides are numbers of itemsets.
struct FoundRule {
  Index consequent;
  Index antecedent;
  std::uint64_t inverted_count;
  std::uint64_t inverted_lift;

  Index count() const { return static_cast<Index>(~inverted_count); }

  bool operator<(const FoundRule& other) const {
    return std::tie(inverted_lift, inverted_count, antecedent, consequent) <
           std::tie(other.inverted_lift, other.inverted_count, other.antecedent, other.consequent);
  }
};

/// Holds the mined rules, and the itemsets that they refer to.
struct FoundRules {
  FoundItemsets itemsets;
  HostArray<FoundRule> rules{};  ///< They are in their documented order.

  RuleCounts counts_of(const FoundRule& rule) const {
    return {itemsets.vocabulary->baskets, rule.count(), itemsets[rule.antecedent].count,
            itemsets[rule.consequent].count};
  }
};

/// Derives rules from all the frequent itemsets. `consequent` ascends, and is empty unless the consequent is fixed.
FoundRules derive_rules(Context& context, FoundItemsets itemsets, const RuleOptions& options, ItemSpan consequent);

}  // namespace orefold::itemsets
