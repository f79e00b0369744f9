#include "orefold/itemsets.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "data/arrow_batch.hpp"
#include "kernels/sort_distinct.hpp"
#include "mining/itemsets/ratio.hpp"
#include "support.hpp"

namespace orefold::testing {
namespace {

using itemsets::Algorithm;
using ItemList = std::vector<std::int64_t>;

/// Holds random baskets, and their itemsets' counts by brute force.
struct Shop {
  ItemList starts{0};
  ItemList items;
  std::map<ItemList, Index> counts;  ///< It counts every subset of every basket.

  /// Each basket has the items of two patterns.
  Shop(Index baskets, Index item_count, Index pattern_count) {
    std::mt19937_64 random(baskets);
    std::vector<std::array<Index, 3>> patterns(pattern_count);
    for (auto& pattern : patterns) std::ranges::generate(pattern, [&] { return random() % item_count; });
    for (Index basket = 0; basket < baskets; ++basket) {
      for (int part = 0; part < 2; ++part) std::ranges::copy(patterns[random() % pattern_count], back_inserter(items));
      count_subsets({items.end() - 6, items.end()});
      starts.push_back(std::ssize(items));
    }
  }

  void count_subsets(const std::set<Index>& basket) {
    for (unsigned chosen = 1; chosen < 1U << basket.size(); ++chosen) {
      ItemList subset;
      for (unsigned rest = chosen; const Index item : basket) {
        if ((std::exchange(rest, rest / 2) & 1) != 0) subset.push_back(item);
      }
      ++counts[subset];
    }
  }

  std::map<ItemList, Index> frequent(Index min_count) const {
    auto kept = counts;
    std::erase_if(kept, [&](const auto& entry) { return entry.second < min_count; });
    return kept;
  }
};

ItemList integers_of(const itemsets::Items& items) {
  ItemList integers(items.size());
  std::ranges::transform(items, integers.begin(), [](const auto& item) { return std::get<std::int64_t>(item); });
  return integers;
}

std::map<ItemList, Index> counts_in(const itemsets::Table<itemsets::Itemset>& table) {
  std::map<ItemList, Index> counts;
  for (Index row = 0; row < table.size(); ++row) counts[integers_of(table[row].items)] += table[row].count;
  return counts;
}

using Itemsets = OnDevice;

TEST_P(Itemsets, EqualBruteForceOnDenseSparseAndWideBaskets) {
  for (const Shop& shop : {Shop(2100, 14, 30), Shop(2100, 300, 60), Shop(3100, 50'000, 1500)}) {
    const Baskets baskets(shop.starts, shop.items, config());
    for (const Algorithm algorithm : {Algorithm::apriori, Algorithm::eclat}) {
      EXPECT_EQ(counts_in(itemsets::frequent(baskets, {.min_count = 2, .algorithm = algorithm}, config())),
                shop.frequent(2));
    }
  }
}

TEST_P(Itemsets, AreCountedUnderEveryTechniqueAndFromDisk) {
  const Shop shop(30'000, 40, 25);
  const auto expected = shop.frequent(300);
  Config tight = config();
  tight.memory_limit = 1'500'000;
  const Baskets baskets(shop.starts, shop.items, tight);
  for (const Technique technique : all_techniques) {
    tight.technique = technique;
    EXPECT_EQ(counts_in(itemsets::frequent(baskets, {.min_count = 300, .algorithm = Algorithm::apriori}, tight)),
              expected);
  }
}

TEST_P(Itemsets, ClosedAndMaximalAreTheSameByBothAlgorithms) {
  const Shop shop(3000, 30, 80);
  const Baskets baskets(shop.starts, shop.items);
  for (const auto kind : {itemsets::Kind::closed, itemsets::Kind::maximal}) {
    const auto by = [&](Algorithm algorithm) {
      return counts_in(itemsets::frequent(baskets, {.min_count = 2, .kind = kind, .algorithm = algorithm}, config(6)));
    };
    EXPECT_EQ(by(Algorithm::eclat), by(Algorithm::apriori));
  }
}

TEST_P(Itemsets, GiveRulesAndArrowStreamsThatOutliveThem) {
  ArrowArrayStream stream{};
  {
    const Baskets baskets(ItemList{0, 2, 4, 5, 5}, ItemList{7, 9, 9, 7, 7});
    const auto rules = itemsets::rules(baskets, {.min_support = 0.5, .consequent = {"7"}}, config());
    ASSERT_EQ(rules.size(), 1);
    EXPECT_EQ(integers_of(rules[0].antecedent), ItemList{9});
    EXPECT_EQ(rules[0].lift, 4.0 / 3);
    EXPECT_EQ(rules[0].leverage, 0.125);
    EXPECT_TRUE(throws<InputError>([&] { rules[1]; }, "no row 1"));
    rules.to_arrow(&stream);
  }
  ArrowOwner<ArrowArray> batch;
  ASSERT_EQ(stream.get_next(&stream, &*batch), 0);
  stream.release(&stream);
  ASSERT_EQ(batch->n_children, 8);
  EXPECT_EQ(*static_cast<const std::int64_t*>(batch->children[0]->children[0]->buffers[1]), 9);
}

OREFOLD_ON_EACH_DEVICE(Itemsets);

TEST(Baskets, RefuseStartsThatLeaveTheItems) {
  for (const ItemList& starts : {ItemList{0, 3}, ItemList{-1, 1}, ItemList{0, 2, 1}, ItemList{INT64_MIN, INT64_MAX}}) {
    EXPECT_TRUE(throws<InputError>([&] { Baskets(starts, ItemList{1, 2}); }, "out of order or out of bounds"));
  }
  EXPECT_TRUE(throws<InputError>([] { Baskets(ItemList{}, ItemList{}); }, "no baskets"));
}

TEST(SortDistinct, OrdersAnyNumberOfValuesInPlace) {
  std::mt19937_64 random(0);
  const auto spread = [](std::int32_t value) { return 1000 * value; };
  for (std::size_t size = 0; size <= 60; ++size) {
    std::vector<std::int32_t> expected(size);
    std::iota(expected.begin(), expected.end(), -20);
    std::vector<std::int32_t> values = expected;
    std::ranges::shuffle(values, random);
    std::ranges::transform(expected, expected.begin(), spread);
    sort_distinct(values, spread, values.data());
    EXPECT_EQ(values, expected);
  }
}

TEST(Ratio, IsCorrectlyRoundedBeyondTheIntegersOfADouble) {
  using itemsets::Wide;
  std::mt19937_64 random(0);
  for (int trial = 0; trial < 10'000; ++trial) {
    const auto any = [&] { return static_cast<Index>((random() >> (11 + random() % 50)) + 1); };
    const Index numerator = any();
    const Index denominator = any();
    const Wide factor = random();
    EXPECT_EQ(itemsets::ratio(-factor * numerator, factor * denominator),
              -static_cast<double>(numerator) / static_cast<double>(denominator));
  }
  constexpr Wide halfway = (Wide{1} << 53) + 1;
  EXPECT_EQ(itemsets::ratio(1000 * halfway, 1000), 0x1p53);
  EXPECT_EQ(itemsets::ratio(1000 * halfway + 1, 1000), 0x1p53 + 2);
}

}  // namespace
}  // namespace orefold::testing
