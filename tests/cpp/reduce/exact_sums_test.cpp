#include "reduce/exact_sums.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <random>

#include "reduce/plain_sums.hpp"
#include "reduce/top_rows.hpp"

namespace orefold {
namespace {

double exact_sum(const std::vector<double>& terms) {
  ExactVector sum(1);
  for (const double term : terms) sum.add(0, term);
  return sum.rounded(0).value;
}

TEST(ExactVector, KeepsWhatCancellationWouldLose) {
  EXPECT_EQ(exact_sum({1e16, 1, -1e16}), 1);
  EXPECT_EQ(exact_sum({DBL_MAX, DBL_MAX, DBL_TRUE_MIN, -DBL_MAX, -DBL_MAX}), DBL_TRUE_MIN);
  EXPECT_EQ(exact_sum({}), 0);
}

TEST(ExactVector, RoundsTiesToEvenUnlessATinyTermBreaksThem) {
  for (int exponent = -70; exponent <= 70; ++exponent) {
    for (const double one : {std::ldexp(1, exponent), -std::ldexp(1, exponent)}) {
      const double step = one * DBL_EPSILON;
      EXPECT_EQ(exact_sum({one, step / 2}), one);
      EXPECT_EQ(exact_sum({one, step / 2, one * 1e-200}), one + step);
      EXPECT_EQ(exact_sum({one + step, step / 2}), one + 2 * step);
      EXPECT_EQ(exact_sum({one + step, step / 2, -one * 1e-200}), one + step);
    }
  }
}

TEST(ExactVector, TwoTermsRoundAsTheHardwareDoes) {
  std::mt19937_64 random(0);
  const auto any_double = [&](int exponent) { return std::ldexp(static_cast<std::int64_t>(random()), exponent); };
  for (int trial = 0; trial < 20000; ++trial) {
    const int exponent = static_cast<int>(random() % 2000) - 1140;
    const double first = any_double(exponent);
    const double second = any_double(exponent + static_cast<int>(random() % 70));
    EXPECT_EQ(exact_sum({first, second}), first + second);
  }
}

TEST(ExactVector, CarriesBeforeALimbOverflows) {
  ExactVector sum(1);
  sum.add(0, -DBL_EPSILON + 2);
  for (int doubling = 0; doubling < 62; ++doubling) {
    ExactVector copy = sum;
    sum.take_from(copy);
  }
  EXPECT_EQ(sum.rounded(0).value, std::ldexp(-DBL_EPSILON + 2, 62));
}

TEST(ExactVector, TakingEmptiesTheOtherAtAnyLength) {
  for (const Index size : {3, 100'000}) {
    ExactVector total(size);
    ExactVector part(size);
    for (const double term : {1.5, 1e-40, -1.5}) {
      part.add(size - 1, term);
      total.take_from(part);
      EXPECT_TRUE(part.is_zero(size - 1));
    }
    EXPECT_EQ(total.rounded(size - 1).value, 1e-40);
  }
}

TEST(ExactVector, RoundingDoesNotDependOnTheLimbsInUse) {
  std::mt19937_64 random(0);
  for (int trial = 0; trial < 20000; ++trial) {
    ExactVector narrow(1);
    const int limb = static_cast<int>(random() % 60);
    for (int level = 0; level <= trial % 2; ++level) {
      for (int term = 0; term < 3; ++term) {
        narrow.add_units(0, limb + level, static_cast<std::int64_t>(random()) >> (2 + random() % 62));
      }
    }
    ExactVector wide = narrow;
    wide.add_units(0, limb + 5, 1);
    wide.add_units(0, limb + 5, -1);
    EXPECT_EQ(narrow.rounded(0).value, wide.rounded(0).value);
    EXPECT_EQ(narrow.rounded(0).remainder, wide.rounded(0).remainder);
  }
}

TEST(ExactVector, ScatteredValuesAddAsSingleOnesDo) {
  const std::vector<double> values{1, 3, 0, 0.1, 1e5, 0x1p40, 2, 1e-200, 7, 1e200, 5};
  const std::vector<std::int32_t> positions{0, 1, 2, 3, 0, 1, 2, 3, 0, 4, 2};
  for (std::size_t first = 0; first < values.size(); ++first) {
    ExactVector scattered(5);
    ExactVector expected(5);
    for (const double weight : {1.0, 1.0, 0.3, 1.0}) {
      scattered.add_scattered(&positions[first], std::span(values).subspan(first), weight);
      for (std::size_t at = first; at < values.size(); ++at) expected.add_weighted(positions[at], values[at], weight);
    }
    for (Index at = 0; at < 5; ++at) {
      EXPECT_EQ(scattered.rounded(at).value, expected.rounded(at).value);
      EXPECT_EQ(scattered.rounded(at).remainder, expected.rounded(at).remainder);
    }
  }
}

TEST(ExactSums, VectorAndScalarPathsAgreeInAnyOrder) {
  constexpr Index columns = 22;  // This fills whole vectors of both widths, and leaves a rest.
  std::mt19937_64 random(0);
  std::vector<double> values(300 * columns);
  for (Index index = 0; index < std::ssize(values); ++index) {
    const int spread = index < 200 * columns ? 60 : 2050;
    values[index] =
        std::ldexp(static_cast<std::int64_t>(random()), static_cast<int>(random() % spread) - spread * 5 / 9);
  }
  ExactSums expected(1, columns + 1);
  std::vector<RowUpdate<double>> updates;
  for (Index first = 0; first < std::ssize(values); first += columns) {
    updates.push_back({0, &values[first], first % 5 == 0 ? 0.3 : -1});
    for (Index column = 0; column < columns; ++column) {
      expected[0].add_weighted(column, values[first + column], updates.back().weight);
    }
  }
  for (int set = 0; set <= static_cast<int>(usable_instruction_set()); ++set) {
    ExactSums sums(1, columns + 1);
    sums.add_rows<double>(cpu_kernels(static_cast<InstructionSet>(set)), updates);
    for (Index column = 0; column < columns; ++column) {
      EXPECT_EQ(sums[0].rounded(column).value, expected[0].rounded(column).value);
      EXPECT_EQ(sums[0].rounded(column).remainder, expected[0].rounded(column).remainder);
    }
    std::ranges::shuffle(updates, random);
  }
}

TEST(ExactSums, RunsOfRowsSurviveTheWideningOfAKeyAmongThem) {
  constexpr Index keys = 3;
  std::mt19937_64 random(0);
  std::vector<float> values(2000);
  std::vector<RowUpdate<float>> updates;
  ExactSums expected(keys, 2);
  for (float& value : values) {
    const int exponent = random() % 150 == 0 ? static_cast<int>(random() % 200) - 100 : 0;
    value = std::ldexp(static_cast<float>(random() % 1000), exponent);
    const auto& update = updates.emplace_back(RowUpdate<float>{static_cast<Index>(random() % keys), &value, -1});
    expected[update.key].add(0, -value);
    expected[update.key].add(1, -1);
  }
  for (int set = 0; set <= static_cast<int>(usable_instruction_set()); ++set) {
    ExactSums sums(keys, 2);
    sums.add_rows<float>(cpu_kernels(static_cast<InstructionSet>(set)), updates);
    for (Index sum = 0; sum < 2 * keys; ++sum) {
      EXPECT_EQ(sums[sum / 2].rounded(sum % 2).value, expected[sum / 2].rounded(sum % 2).value);
      EXPECT_EQ(sums[sum / 2].rounded(sum % 2).remainder, expected[sum / 2].rounded(sum % 2).remainder);
    }
  }
}

void expect_plain_sums_to_be_exact(Index columns, int exponents, const std::vector<double>& weights) {
  SCOPED_TRACE(::testing::Message() << columns << " columns, " << exponents << " exponents");
  constexpr Index keys = 3;
  constexpr Index rows = 600;
  std::mt19937_64 random(0);
  std::vector<float> values(rows * columns);
  for (float& value : values) {
    const int exponent = static_cast<int>(random() % exponents) - exponents * 2 / 3;
    value = std::ldexp(static_cast<float>(static_cast<std::int32_t>(random())), exponent);
  }
  ExactSums expected(keys, columns + 1);
  std::vector<RowUpdate<float>> updates;
  for (Index row = 0; row < rows; ++row) {
    const auto key = static_cast<Index>(random() % keys);
    const double weight = weights[row * weights.size() / rows];
    updates.push_back({key, &values[row * columns], weight});
    for (Index at = 0; at < columns; ++at) expected[key].add_weighted(at, values[row * columns + at], weight);
    expected[key].add(columns, weight);
  }
  for (int set = 0; set <= static_cast<int>(usable_instruction_set()); ++set) {
    ExactSums sums(keys, columns + 1);
    PlainSums plain(cpu_kernels(static_cast<InstructionSet>(set)), &sums[0], keys, columns + 1);
    for (Index first = 0; first < rows; first += 50) plain.add_rows(std::span(updates).subspan(first, 50));
    plain.flush();
    for (Index key = 0; key < keys; ++key) {
      for (Index at = 0; at <= columns; ++at) {
        EXPECT_EQ(sums[key].rounded(at).value, expected[key].rounded(at).value);
        EXPECT_EQ(sums[key].rounded(at).remainder, expected[key].rounded(at).remainder);
      }
    }
  }
}

TEST(PlainSums, LoseNothingWhetherADoubleWouldRoundNeverSometimesOrAlways) {
  for (const Index columns : {1, 3, 4, 8, 22}) {
    for (const int exponents : {1, 25, 270}) {
      expect_plain_sums_to_be_exact(columns, exponents, {1, -1});
      expect_plain_sums_to_be_exact(columns, exponents, {3, 0.3, 0.7F, 0, 1e-30F, -1e30F, 1e100});
    }
  }
}

TEST(TopRows, KeepsTheLowestKeysAndThenTheLowestRows) {
  TopRows top(3);
  for (Index row = 99; row >= 0; --row) top.add({row % 50 == 7 ? -1.0 : 5.0, row});
  EXPECT_EQ(top.rows(), (std::vector<Index>{7, 57, 0}));
  TopRows none(3);
  none.add({never, 0});
  EXPECT_TRUE(none.rows().empty());
}

TEST(TopRows, LongListsAreSortedHoweverTheirKeysLie) {
  std::mt19937_64 random(0);
  for (const int exponents : {1, 3, 2000}) {
    for (const int digits : {1, 7, 1 << 30}) {
      std::vector<KeyedRow> all(900);
      TopRows top(500);
      for (Index row = 0; KeyedRow& entry : all) {
        entry = {std::ldexp(random() % digits, static_cast<int>(random() % exponents) - 1070), row++ * 7 % 900};
        top.add(entry);
      }
      std::sort(all.begin(), all.end());
      std::vector<KeyedRow> list(500);
      top.write_sorted(list);
      EXPECT_TRUE(std::ranges::equal(list, std::span(all).first(500), {}, &KeyedRow::row, &KeyedRow::row));
    }
  }
}

}  // namespace
}  // namespace orefold
