#include "core/message.hpp"
#include "core/together.hpp"
#include "data/arrow_export.hpp"
#include "data/arrow_stream.hpp"
#include "data/baskets/reader.hpp"
#include "mining/itemsets/arrow.hpp"
#include "mining/itemsets/driver.hpp"

namespace orefold {

/// Gives the engine the private store of a Baskets.
struct BasketAccess {
  static const std::shared_ptr<const BasketStore>& store_of(const Baskets& baskets) {
    if (!baskets.store_) throw InputError("These Baskets have been moved from.");
    return baskets.store_;
  }
};

Baskets::Baskets(std::span<const std::int64_t> starts, std::span<const std::int64_t> items, const Config& config) {
  const Index size = std::max<Index>(std::ssize(starts) - 1, 0);
  const ExportedArray values{std::ssize(items), {nullptr, items.data()}};
  const auto only_batch = [&](Index /*batch*/) {
    return std::vector{ExportedArray{size, {nullptr, starts.data()}, {}, {values}}};
  };
  ArrowArrayStream stream{};
  export_batches({{"items", "+L", {{"item", "l"}}}}, 1, only_batch, &stream);
  *this = from_arrow(&stream, {}, config);
}

Baskets Baskets::from_arrow(ArrowArrayStream* stream, std::span<const std::string> excluded_items,
                            const Config& config) {
  return together(config, [&] {
    ArrowStream batches(stream);
    Context context(config);
    BasketReader reader(context);
    while (const auto batch = batches.next()) reader.add(batches.schema(), **batch);
    const std::shared_ptr<const BasketStore> store = reader.finish(excluded_items, false);
    if (store->vocabulary->baskets == 0) throw InputError("There are no baskets.");
    return Baskets(store);
  });
}

std::int64_t Baskets::size() const {
  return BasketAccess::store_of(*this)->vocabulary->baskets;
}

namespace itemsets {

template <>
struct Table<Itemset>::Rows {
  FoundItemsets found;

  Index size() const { return found.size(); }
};

template <>
struct Table<Rule>::Rows {
  FoundRules found;

  Index size() const { return found.rules.size(); }
};

namespace {

Items values_of(const FoundItemsets& itemsets, Index number) {
  const ItemNames& names = itemsets.vocabulary->names;
  Items values;
  for (const Item item : itemsets[number].items) {
    names.are_text ? values.emplace_back(std::string(names.texts[item])) : values.emplace_back(names.integers[item]);
  }
  return values;
}

Itemset row_of(const FoundItemsets& found, Index row) {
  return {values_of(found, row), found[row].count, ratio(found[row].count, found.vocabulary->baskets)};
}

Rule row_of(const FoundRules& found, Index row) {
  const FoundRule& rule = found.rules[row];
  const RuleCounts counts = found.counts_of(rule);
  return {values_of(found.itemsets, rule.antecedent),
          values_of(found.itemsets, rule.consequent),
          rule.count(),
          counts.support(),
          counts.confidence(),
          counts.lift(),
          counts.leverage(),
          counts.conviction()};
}

}  // namespace

template <class Row>
std::int64_t Table<Row>::size() const {
  return rows_ ? rows_->size() : 0;
}

template <class Row>
Row Table<Row>::operator[](std::int64_t row) const {
  if (row < 0 || row >= size()) throw InputError(message("There is no row ", row, " among ", size(), "."));
  return row_of(rows_->found, row);
}

template <class Row>
void Table<Row>::to_arrow(ArrowArrayStream* out, const Config& config) const {
  if (!rows_) throw InputError("This Table has been moved from.");
  Context context(config);
  itemsets::to_arrow(context, rows_->found, out);
}

template class Table<Itemset>;
template class Table<Rule>;

Table<Itemset> frequent(const Baskets& baskets, const Options& options, const Config& config) {
  return together(config, [&] {
    Context context(config);
    const MiningInput input(context, BasketAccess::store_of(baskets));
    return Table<Itemset>(std::make_shared<Table<Itemset>::Rows>(Table<Itemset>::Rows{find_itemsets(input, options)}));
  });
}

Table<Rule> rules(const Baskets& baskets, const RuleOptions& options, const Config& config) {
  return together(config, [&] {
    Context context(config);
    const MiningInput input(context, BasketAccess::store_of(baskets));
    return Table<Rule>(std::make_shared<Table<Rule>::Rows>(Table<Rule>::Rows{find_rules(input, options)}));
  });
}

}  // namespace itemsets
}  // namespace orefold
