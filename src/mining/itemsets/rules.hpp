#pragma once

#include <tuple>

#include "mining/itemsets/harvest.hpp"
#include "mining/itemsets/ratio.hpp"

namespace orefold::itemsets {

/// A record whose key puts rules in their documented order. Its sides are numbers of itemsets.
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

struct FoundRules {
  Found itemsets;
  HostArray<FoundRule> rules{};  ///< In their documented order.

  RuleCounts counts_of(const FoundRule& rule) const {
    return {itemsets.vocabulary->baskets, rule.count(), itemsets[rule.antecedent].count,
            itemsets[rule.consequent].count};
  }
};

/// From all the frequent itemsets. `consequent` ascends, and is empty unless it is fixed.
FoundRules derive_rules(Context& context, Found itemsets, const RuleOptions& options, Set consequent);

}  // namespace orefold::itemsets
