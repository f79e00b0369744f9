#include "mining/itemsets/rules.hpp"

#include "kernels/keyed/cpu_blocks.hpp"

namespace orefold::itemsets {
namespace {

/// Derives and holds the rules of one thread.
class alignas(64) RuleFinder {
 public:
  RuleFinder(Budget& budget, const FoundItemsets& itemsets, const std::vector<LevelIndex>& indexes,
             const RuleOptions& options)
      : budget_(budget), itemsets_(itemsets), indexes_(indexes), options_(options) {}

  void add_rules_of(FoundItemsets::Entry itemset, ItemSpan fixed) {
    whole_ = itemset;
    consequent_.assign(fixed.begin(), fixed.end());
    if (fixed.empty()) return grow_consequent(0);
    if (fixed.size() < whole_.items.size() && std::ranges::includes(whole_.items, fixed)) consider();
  }

  const HostArray<FoundRule>& rules() const { return rules_; }

 private:
  /// Tries each larger consequent. Adding an item never raises the confidence, so only those that pass grow further.
  void grow_consequent(std::size_t first) {
    const Index most = std::min(options_.max_consequent_len.value_or(INT64_MAX), std::ssize(whole_.items) - 1);
    if (std::ssize(consequent_) == most) return;
    for (std::size_t position = first; position < whole_.items.size(); ++position) {
      consequent_.push_back(whole_.items[position]);
      if (consider()) grow_consequent(position + 1);
      consequent_.pop_back();
    }
  }

  /// Returns the number and the count of a frequent itemset.
  std::pair<Index, Index> look_up(ItemSpan items) const {
    const std::size_t level = items.size() - 1;
    const Index row = indexes_[level].find(items);
    return {itemsets_.firsts[level] + row, itemsets_.levels[level].counts[row]};
  }

  /// Keeps the current rule if it qualifies, and returns whether it has enough confidence.
  bool consider() {
    antecedent_.resize(whole_.items.size() - consequent_.size());
    std::ranges::set_difference(whole_.items, consequent_, antecedent_.begin());
    const auto [antecedent, antecedent_count] = look_up(antecedent_);
    RuleCounts counts{itemsets_.vocabulary->baskets, whole_.count, antecedent_count, 0};
    if (counts.confidence() < options_.min_confidence) return false;
    const auto [consequent, consequent_count] = look_up(consequent_);
    counts.consequent = consequent_count;
    const double lift = counts.lift();
    const FoundRule rule{consequent, antecedent, ~bits_as<keyed::Word>(whole_.count), ~bits_as<keyed::Word>(lift)};
    if (lift >= options_.min_lift.value_or(0) && rule < worst_) keep(rule);
    return true;
  }

  void keep(const FoundRule& rule) {
    rules_.resize(budget_, rules_.size() + 1, "the rules");
    rules_[rules_.size() - 1] = rule;
    const Index top = options_.top.value_or(INT64_MAX);
    if (rules_.size() / 2 < top) return;
    std::nth_element(rules_.begin(), &rules_[top - 1], rules_.end());
    rules_.resize(budget_, top, "the rules");
    worst_ = rules_[top - 1];
  }

  Budget& budget_;
  const FoundItemsets& itemsets_;
  const std::vector<LevelIndex>& indexes_;
  const RuleOptions& options_;
  FoundItemsets::Entry whole_{};
  std::vector<Item> antecedent_;
  std::vector<Item> consequent_;
  HostArray<FoundRule> rules_;
  FoundRule worst_{0, 0, 0, UINT64_MAX};  // This is the worst of the top rules so far.
};

HostArray<FoundRule> best_first(Context& context, std::vector<RuleFinder> finders, Index top) {
  Index size = 0;
  for (const RuleFinder& finder : finders) size += finder.rules().size();
  HostArray<FoundRule> all(context.budget(host), size + 1, "sorting the rules");
  for (FoundRule* next = all.data(); !finders.empty(); finders.pop_back()) {
    const HostArray<FoundRule>& own = finders.back().rules();
    context.for_ranges(own.size(), 8,
                       [&](Index first, Index last) { std::copy_n(&own[first], last - first, next + first); });
    next += own.size();
  }
  const HostArray<FoundRule> spare(context.budget(host), all.size(), "sorting the rules");
  const auto records = [](FoundRule* rules) { return keyed::Records{reinterpret_cast<keyed::Word*>(rules), 4}; };
  keyed::sort_on_cpu(&context, records(all.data()), records(spare.data()), size, 256);
  all.resize(context.budget(host), std::min(size, top), "the rules");
  return all;
}

}  // namespace

FoundRules derive_rules(Context& context, FoundItemsets itemsets, const RuleOptions& options, ItemSpan consequent) {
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
    context.run(divide_up(level.size(), task_rows), [&](Index task, int worker) {
      for (Index row = task * task_rows; row < std::min((task + 1) * task_rows, level.size()); ++row) {
        finders[worker].add_rules_of({level[row], level.counts[row]}, consequent);
      }
    });
  }
  HostArray<FoundRule> rules = best_first(context, std::move(finders), options.top.value_or(INT64_MAX));
  return {std::move(itemsets), std::move(rules)};
}

}  // namespace orefold::itemsets
