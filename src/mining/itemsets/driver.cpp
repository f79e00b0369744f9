#include "mining/itemsets/driver.hpp"

#include <numeric>
#include <ranges>

#include "core/message.hpp"
#include "engine/open_dataset.hpp"
#include "mining/itemsets/apriori.hpp"
#include "mining/itemsets/eclat.hpp"

namespace orefold::itemsets {
namespace {

void require_positive(const char* name, std::optional<Index> value) {
  if (value && *value < 1) throw InputError(message(name, " must be at least 1, not ", *value, "."));
}

Options itemsets_for(const RuleOptions& options) {
  return {options.min_support, options.min_count, options.max_len};
}

Index least_count(const Options& options, Index baskets) {
  if (options.min_count) return *options.min_count;
  return *std::ranges::partition_point(std::views::iota(Index{1}, baskets + 1),
                                       [&](Index count) { return ratio(count, baskets) < *options.min_support; });
}

/// A GPU speeds up only Apriori, whose work for a basket is in proportion to its pairs of frequent items.
Workload workload_of(const Vocabulary& vocabulary, const ItemsetConstraints& constraints, Algorithm algorithm) {
  constexpr double work_per_pair = 128;
  if (algorithm == Algorithm::eclat || (algorithm == Algorithm::automatic && constraints.kind != Kind::all)) return {};
  const auto first = vocabulary.pairs.begin();
  const double pairs = std::accumulate(first, first + vocabulary.frequent(constraints.min_count), 0.0);
  return {2, 1 + static_cast<Index>(work_per_pair * pairs / static_cast<double>(vocabulary.baskets))};
}

FoundItemsets search(const MiningInput& input, const ItemsetConstraints& constraints, Algorithm algorithm) {
  const BasketStore& baskets = *input.baskets;
  const std::shared_ptr<Source> source = source_of(input.baskets);
  const Vocabulary& vocabulary = *baskets.vocabulary;
  const Index entries = std::reduce(vocabulary.counts.begin(), vocabulary.counts.end());
  if (input.is_distributed && algorithm == Algorithm::eclat) {
    throw InputError("eclat needs all the baskets in one process. On several ranks or workers, use 'apriori'.");
  }
  if (input.is_distributed) algorithm = Algorithm::apriori;
  const Workload workload = workload_of(vocabulary, constraints, algorithm);
  const Place place = baskets.size() > 0 ? choose_place(input.context, *source, workload) : host;
  const auto run = [&](Algorithm chosen) {
    ItemsetCollector collector(input.context, baskets.vocabulary, constraints);
    {
      const std::unique_ptr<Dataset> data = input.open(source, workload);
      if (data->rows() != vocabulary.baskets) {
        throw InputError("Baskets must be mined by the very ranks that read them. Read them again with these.");
      }
      const MiningJob job{*data, place, vocabulary, entries, constraints, collector};
      chosen == Algorithm::eclat ? eclat(job, baskets) : apriori(job);
    }
    return collector.finish();
  };
  if (algorithm != Algorithm::automatic) return run(algorithm);
  const bool fits = eclat_bytes(baskets, constraints.min_count) <= input.context.budget(host).available() / 4 * 3;
  if (!fits || (place != host && constraints.kind == Kind::all)) return run(Algorithm::apriori);
  try {
    return run(Algorithm::eclat);
  } catch (const TooManyItemsets&) {
    throw;
  } catch (const LimitError&) {
    return run(Algorithm::apriori);  // Eclat's need for memory shows only as it runs.
  }
}

template <class Find>
auto with_remedies(std::string_view more, const Find& find) try {
  return find();
} catch (const LimitError& error) {
  throw LimitError(message(error.what(), " For fewer results, raise min_support or min_count, or set max_len.", more));
}

ItemsetConstraints constraints_of(const MiningInput& input, const Options& options) {
  return {least_count(options, input.baskets->vocabulary->baskets), options.max_len.value_or(max_items), options.kind};
}

std::vector<Item> items_named(const ItemNames& names, const std::vector<std::string>& wanted) {
  std::vector<Item> items;
  for (const std::string& name : wanted) {
    const std::optional<Item> item = names.find(name);
    if (!item) throw InputError(message("The consequent has the item '", name, "', which is in no basket."));
    if (std::ranges::count(items, *item) == 0) items.push_back(*item);
  }
  std::ranges::sort(items);
  return items;
}

}  // namespace

MiningInput::MiningInput(Context& resources, std::shared_ptr<const BasketStore> store)
    : context(resources),
      baskets(std::move(store)),
      open(
          [&resources](const auto& source, const auto& workload) { return open_dataset(resources, source, workload); }),
      is_distributed(resources.ranks().size() > 1) {
  // Baskets that were read under a higher limit than this call's are treated like a caller's array, which does not
  // count against the limit.
  Budget& budget = context.budget(host);
  const Index bytes = baskets->vocabulary->bytes() + (baskets->is_on_disk() ? 0 : baskets->bytes());
  if (bytes <= budget.available() / 8 * 5) held_ = budget.reserve(bytes, "the baskets");
}

void check(const Options& options) {
  if (options.min_support.has_value() == options.min_count.has_value()) {
    throw InputError("Give either min_support, as a share of the baskets, or min_count, as a number of them.");
  }
  if (options.min_support && !(*options.min_support > 0 && *options.min_support <= 1)) {
    throw InputError(message("min_support must be above 0 and at most 1, not ", *options.min_support,
                             ". It is a share: 0.01 is 1% of the baskets. For a number of them, give min_count."));
  }
  require_positive("min_count", options.min_count);
  require_positive("max_len", options.max_len);
}

void check(const RuleOptions& options) {
  check(itemsets_for(options));
  if (!(options.min_confidence >= 0 && options.min_confidence <= 1)) {
    throw InputError(message("min_confidence must be from 0 to 1, not ", options.min_confidence, "."));
  }
  if (options.min_lift && !(*options.min_lift >= 0)) {
    throw InputError(message("min_lift must be at least 0, not ", *options.min_lift, "."));
  }
  if (options.max_len == 1)
    throw InputError("max_len counts the items on both sides of a rule, so it must be at least 2.");
  require_positive("max_consequent_len", options.max_consequent_len);
  require_positive("top", options.top);
}

FoundItemsets find_itemsets(const MiningInput& input, const Options& options) {
  check(options);
  const auto* more = options.kind == Kind::all
                         ? " The closed or maximal itemsets are often far fewer."
                         : " Only the algorithm 'eclat', on baskets in memory, need not go through all itemsets.";
  return with_remedies(more, [&] { return search(input, constraints_of(input, options), options.algorithm); });
}

FoundRules find_rules(const MiningInput& input, const RuleOptions& options) {
  check(options);
  const std::vector<Item> consequent = items_named(input.baskets->vocabulary->names, options.consequent);
  const ItemsetConstraints constraints = constraints_of(input, itemsets_for(options));
  FoundItemsets itemsets = with_remedies("", [&] { return search(input, constraints, Algorithm::automatic); });
  return with_remedies(" Or raise min_confidence, or set top.",
                       [&] { return derive_rules(input.context, std::move(itemsets), options, consequent); });
}

}  // namespace orefold::itemsets
