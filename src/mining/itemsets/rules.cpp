#include "mining/itemsets/rules.hpp"

#include "kernels/order.hpp"

namespace orefold::itemsets {
namespace {

using RuleKey = std::array<std::uint64_t, 4>;

RuleKey key_of(const FoundRule& rule) {
  const auto bits = bits_as<RuleKey>(rule);
  return {~bits[0], ~bits[1], bits[2], bits[3]};
}

/// One thread's rules.
class alignas(64) RuleFinder {
 public:
  RuleFinder(Budget& budget, const Found& itemsets, const std::vector<LevelIndex>& indexes, const RuleOptions& options)
      : budget_(budget), itemsets_(itemsets), indexes_(indexes), options_(options) {}

  void add_rules_of(Found::Entry itemset, Set fixed) {
    whole_ = itemset;
    consequent_.assign(fixed.begin(), fixed.end());
    if (fixed.empty()) return grow_consequent(0);
    if (fixed.size() < whole_.items.size() && std::ranges::includes(whole_.items, fixed)) consider();
  }

  const HostArray<FoundRule>& rules() const { return rules_; }

 private:
  /// A larger consequent has no more confidence, so only those that pass grow.
  void grow_consequent(std::size_t first) {
    const Index most = std::min(options_.max_consequent_len.value_or(INT64_MAX), std::ssize(whole_.items) - 1);
    if (std::ssize(consequent_) == most) return;
    for (std::size_t position = first; position < whole_.items.size(); ++position) {
      consequent_.push_back(whole_.items[position]);
      if (consider()) grow_consequent(position + 1);
      consequent_.pop_back();
    }
  }

  /// The number and the count of a frequent itemset.
  std::pair<Index, Index> look_up(Set items) const {
    const std::size_t level = items.size() - 1;
    const Index row = indexes_[level].find(items);
    return {itemsets_.firsts[level] + row, itemsets_.levels[level].counts[row]};
  }

  /// Returns whether the rule has the confidence.
  bool consider() {
    antecedent_.resize(whole_.items.size() - consequent_.size());
    std::ranges::set_difference(whole_.items, consequent_, antecedent_.begin());
    const auto [antecedent, antecedent_count] = look_up(antecedent_);
    RuleCounts counts{itemsets_.vocabulary->baskets, whole_.count, antecedent_count, 0};
    if (counts.confidence() < options_.min_confidence) return false;
    const auto [consequent, consequent_count] = look_up(consequent_);
    counts.consequent = consequent_count;
    const FoundRule rule{counts.lift(), whole_.count, antecedent, consequent};
    if (rule.lift >= options_.min_lift.value_or(0) && key_of(rule) <= worst_) keep(rule);
    return true;
  }

  void keep(const FoundRule& rule) {
    rules_.resize(budget_, rules_.size() + 1, "the rules");
    rules_[rules_.size() - 1] = rule;
    const Index top = options_.top.value_or(INT64_MAX);
    if (rules_.size() / 2 < top) return;
    std::ranges::nth_element(rules_, &rules_[top - 1], {}, key_of);
    rules_.resize(budget_, top, "the rules");
    worst_ = key_of(rules_[top - 1]);
  }

  Budget& budget_;
  const Found& itemsets_;
  const std::vector<LevelIndex>& indexes_;
  const RuleOptions& options_;
  Found::Entry whole_{};
  std::vector<Item> antecedent_;
  std::vector<Item> consequent_;
  HostArray<FoundRule> rules_;
  RuleKey worst_{UINT64_MAX};  // That could still be among the top.
};

HostArray<FoundRule> best_first(Context& context, const std::vector<RuleFinder>& finders, Index top) {
  Index size = 0;
  for (const RuleFinder& finder : finders) size += finder.rules().size();
  const HostArray<Ranked> order(context.budget(host), size, "sorting the rules");
  Ranked* next = order.data();
  for (const RuleFinder& finder : finders) {
    context.for_ranges(finder.rules().size(), 8, [&](Index first, Index last) {
      for (Index rule = first; rule < last; ++rule)
        next[rule] = {key_of(finder.rules()[rule])[0], &finder.rules()[rule]};
    });
    next += finder.rules().size();
  }
  order_by_key(context, order, RuleKey().size(),
               [](const void* rule, Index word) { return key_of(*static_cast<const FoundRule*>(rule))[word]; });
  HostArray<FoundRule> best(context.budget(host), std::min(size, top), "the rules");
  context.for_ranges(best.size(), 32, [&](Index first, Index last) {
    for (Index rule = first; rule < last; ++rule) best[rule] = *static_cast<const FoundRule*>(order[rule].thing);
  });
  return best;
}

}  // namespace

FoundRules derive_rules(Context& context, Found itemsets, const RuleOptions& options, Set consequent) {
  context.begin_stage("Deriving rules", 0);
  std::vector<LevelIndex> indexes;
  indexes.reserve(itemsets.levels.size());
  for (const Level& level : itemsets.levels) indexes.emplace_back(context, level, level.length);
  std::vector<RuleFinder> finders;
  finders.reserve(context.threads());
  while (std::ssize(finders) < context.threads())
    finders.emplace_back(context.budget(host), itemsets, indexes, options);

  for (const Level& level : itemsets.levels) {
    // An itemset may have as many rules as subsets.
    const Index doublings = consequent.empty() && options.max_consequent_len != 1 ? level.length : 0;
    const Index task_rows = std::max<Index>(Index{2048} >> std::min<Index>(doublings / 2, 11), 1);
    context.pool().run(divide_up(level.size(), task_rows), [&](Index task, int worker) {
      if (worker == 0) context.poll();
      for (Index row = task * task_rows; row < std::min((task + 1) * task_rows, level.size()); ++row) {
        finders[worker].add_rules_of({level[row], level.counts[row]}, consequent);
      }
    });
  }
  HostArray<FoundRule> rules = best_first(context, finders, options.top.value_or(INT64_MAX));
  return {std::move(itemsets), std::move(rules)};
}

}  // namespace orefold::itemsets
