#pragma once

#include <functional>

#include "data/baskets/store.hpp"
#include "engine/dataset.hpp"
#include "engine/placement.hpp"
#include "mining/itemsets/rules.hpp"

namespace orefold::itemsets {

/// Holds the baskets of one call, and the way to open them as a dataset.
struct MiningInput {
  using Open = std::function<std::unique_ptr<Dataset>(const std::shared_ptr<Source>&, const Workload&)>;

  MiningInput(Context& resources, std::shared_ptr<const BasketStore> store);

  Context& context;
  std::shared_ptr<const BasketStore> baskets;
  Open open;            ///< The default calls `open_dataset`.
  bool is_distributed;  ///< It is true if other processes hold some of the baskets.

 private:
  Reservation held_;
};

/// These check options without any baskets, and throw an InputError that names the bad option.
void check(const Options& options);
void check(const RuleOptions& options);

FoundItemsets find_itemsets(const MiningInput& input, const Options& options);
FoundRules find_rules(const MiningInput& input, const RuleOptions& options);

}  // namespace orefold::itemsets
