#pragma once

#include <functional>

#include "data/baskets/store.hpp"
#include "engine/dataset.hpp"
#include "engine/placement.hpp"
#include "mining/itemsets/rules.hpp"

namespace orefold::itemsets {

/// The baskets of one call.
struct Input {
  using Open = std::function<std::unique_ptr<Dataset>(const std::shared_ptr<Source>&, const Workload&)>;

  Input(Context& resources, std::shared_ptr<const BasketStore> store);

  Context& context;
  std::shared_ptr<const BasketStore> baskets;
  Open open;       ///< By default, `open_dataset`.
  bool is_spread;  ///< Whether other processes hold some of the baskets.

 private:
  Reservation held_;
};

/// These throw an InputError that names the option, and need no baskets.
void check(const Options& options);
void check(const RuleOptions& options);

Found find_itemsets(const Input& input, const Options& options);
FoundRules find_rules(const Input& input, const RuleOptions& options);

}  // namespace orefold::itemsets
