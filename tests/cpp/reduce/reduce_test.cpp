// Tests per-row functions through the public interface. nvcc compiles this file if there is one.

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>
#include <numeric>
#include <orefold/cuda.cuh>

#include "support.hpp"

namespace orefold::testing {
namespace {

using Reduce = OnDevice;
using ReduceWithLocks = OnDevice;
OREFOLD_ON_EACH_DEVICE(Reduce);
OREFOLD_ON_EACH_DEVICE(ReduceWithLocks);

/// A GPU has only two ways to share a group.
std::vector<Technique> techniques_for(const std::string& device) {
  if (device == "cuda") return {Technique::automatic, Technique::atomic};
  return {all_techniques.begin(), all_techniques.end()};
}

/// Returns rows of a key and a whole number of eighths below 2^50, whose sums a long double holds exactly and a double
/// does not.
std::vector<double> keyed_rows(Index rows, Index keys) {
  std::mt19937_64 random(keys);
  std::vector<double> values;
  for (Index row = 0; row < rows; ++row) {
    values.push_back(static_cast<double>(row % 3 == 0 ? 0 : random() % keys));
    values.push_back(static_cast<double>(static_cast<Index>(random()) >> (14 + random() % 40)) / 8);
  }
  return values;
}

struct Everything {
  OREFOLD_HOST_DEVICE void operator()(Row<double> row, Updates<Count>& counts, Updates<Sum<double>>& sums,
                                      Updates<Sum<Index>>& numbers, Updates<Min<double>>& lows,
                                      Updates<Max<float>>& highs, Updates<Product<Index>>& signs) const {
    const auto key = static_cast<Index>(row[0]);
    ++counts[key];
    sums[key] += row[1];
    numbers[key] += row.number();
    lows[key].update(row[1]);
    highs[key].update(static_cast<float>(row[1]));
    signs[key] *= row[1] < 0 ? -1 : 1;
  }
};

struct Expected {
  Index count = 0;
  long double sum = 0;
  Index numbers = 0;
  double low = HUGE_VAL;
  float high = -HUGE_VALF;
  Index sign = 1;

  void add(Index row, double value) {
    *this = {count + 1,
             sum + value,
             numbers + row,
             std::min(low, value),
             std::max(high, static_cast<float>(value)),
             value < 0 ? -sign : sign};
  }
};

TEST_P(Reduce, EveryOperationMatchesALoopUnderEveryTechnique) {
  constexpr Index rows = 12001;
  for (const Index keys : {1, 37, 5003}) {
    const std::vector<double> values = keyed_rows(rows, keys);
    std::vector<Expected> expected(keys);
    for (Index row = 0; row < rows; ++row) expected[static_cast<Index>(values[2 * row])].add(row, values[2 * row + 1]);
    for (const Technique technique : techniques_for(GetParam())) {
      Data data(row_major(values.data(), rows, 2), config(3, technique));
      const auto [counts, sums, numbers, lows, highs, signs] =
          reduce(data, Everything{}, Group<Count>{keys}, Group<Sum<double>>{keys}, Group<Sum<Index>>{keys},
                 Group<Min<double>>{keys}, Group<Max<float>>{keys}, Group<Product<Index>>{keys});
      for (Index key = 0; key < keys; ++key) {
        const auto& [count, sum, number, low, high, sign] = expected[key];
        ASSERT_EQ(std::tuple(counts[key], sums[key], numbers[key], lows[key], highs[key], signs[key]),
                  std::tuple(count, static_cast<double>(sum), number, low, high, sign))
            << name_of(technique) << ", key " << key << " of " << keys;
      }
    }
  }
}

template <class Op>
struct FoldColumn {
  OREFOLD_HOST_DEVICE void operator()(Row<double> row, Updates<Op>& group) const {
    group[0].update(static_cast<typename Op::Value>(row[0]));
  }
};

/// Folds the values, each `times` over, and checks that every technique gives the same bits.
template <class Op>
auto folded(const std::string& device, const std::vector<double>& values, Index times = 1) {
  std::vector<double> rows;
  for (const double value : values) rows.insert(rows.end(), times, value);
  std::vector<decltype(Op::result({}))> results;
  for (const Technique technique : techniques_for(device)) {
    Data data(row_major(rows.data(), std::ssize(rows), 1), {.device = device, .threads = 3, .technique = technique});
    results.push_back(std::get<0>(reduce(data, FoldColumn<Op>{}, Group<Op>{}))[0]);
    EXPECT_EQ(bits_as<Index>(results.back()), bits_as<Index>(results.front())) << name_of(technique);
  }
  return results.front();
}

TEST_P(Reduce, SumsAreExactOverTheWholeRange) {
  const std::string& device = GetParam();
  EXPECT_EQ(folded<Sum<double>>(device, {1e16, 1, -1e16}), 1);
  EXPECT_EQ(folded<Sum<double>>(device, {DBL_MAX, DBL_TRUE_MIN, -DBL_MAX}, 3000), 3000 * DBL_TRUE_MIN);
  EXPECT_EQ(folded<Sum<float>>(device, {FLT_MAX, -FLT_TRUE_MIN, -FLT_MAX}, 3000), -3000 * double{FLT_TRUE_MIN});
  EXPECT_EQ(folded<Sum<double>>(device, {DBL_MAX}, 2), HUGE_VAL);
  EXPECT_EQ(folded<Sum<double>>(device, {}), 0);
  // This hits every position within a digit, often enough to carry.
  for (int exponent = -30; exponent < 30; ++exponent) {
    const double full = std::ldexp(exponent % 2 == 0 ? 2 - DBL_EPSILON : DBL_EPSILON - 2, exponent);
    EXPECT_EQ(folded<Sum<double>>(device, {full}, 1500), 1500 * full);
  }
}

TEST_P(Reduce, SpecialValuesFollowTheRulesOfFloats) {
  const std::string& device = GetParam();
  EXPECT_EQ(folded<Sum<double>>(device, {1, -HUGE_VAL}), -HUGE_VAL);
  EXPECT_TRUE(std::isnan(folded<Sum<float>>(device, {HUGE_VAL, -HUGE_VAL})));
  EXPECT_TRUE(std::isnan(folded<Sum<double>>(device, {1, NAN})));
  EXPECT_TRUE(std::isnan(folded<Min<double>>(device, {1, -NAN, NAN, 0}, 700)));
  for (const double zero : {0.0, -0.0}) {
    EXPECT_TRUE(std::signbit(folded<Min<double>>(device, {zero, -zero}, 700)));
    EXPECT_FALSE(std::signbit(folded<Max<double>>(device, {zero, -zero}, 700)));
  }
  EXPECT_TRUE(std::isnan(folded<Product<double>>(device, {0, HUGE_VAL})));
  EXPECT_EQ(folded<Product<double>>(device, {-2, HUGE_VAL}), -HUGE_VAL);
  EXPECT_EQ(folded<Product<double>>(device, {5, 0}), 0);
}

TEST_P(Reduce, ProductsOfFloatsNeitherOverflowNorDependOnOrder) {
  const std::string& device = GetParam();
  EXPECT_EQ(folded<Product<double>>(device, {}), 1);
  EXPECT_EQ(folded<Product<double>>(device, {2, -3, 5, 7, 0.25}), -52.5);
  EXPECT_EQ(folded<Product<double>>(device, {0x1p1000, DBL_TRUE_MIN, 0x1p74}, 900), 1);
  EXPECT_EQ(folded<Product<double>>(device, {1e300}, 2), HUGE_VAL);
  const auto expected = static_cast<double>(std::pow(static_cast<long double>(1.3) * 0.77, 900));
  EXPECT_NEAR(folded<Product<double>>(device, {1.3, 0.77}, 900), expected, 1e-15 * expected);
}

TEST_P(Reduce, IntegersNeverWrap) {
  const std::string& device = GetParam();
  EXPECT_EQ(folded<Sum<Index>>(device, {0x1p62, 7, -0x1p62}, 1000), 7000);
  EXPECT_THROW(folded<Sum<Index>>(device, {0x1p62}, 4), InputError);
  EXPECT_EQ(folded<Product<Index>>(device, {-3}, 39), -4052555153018976267);
  EXPECT_THROW(folded<Product<Index>>(device, {2}, 64), InputError);
  EXPECT_EQ(folded<Product<Index>>(device, {2, 0}, 1000), 0);
}

/// An operation whose state is too long for one instruction, so it needs a lock.
struct ThreeLargest {
  using Value = double;
  struct State {
    std::array<double, 3> values{-HUGE_VAL, -HUGE_VAL, -HUGE_VAL};
  };

  OREFOLD_HOST_DEVICE static void update(State& state, double value) {
    for (double& held : state.values) {
      const double lesser = std::min(held, value);
      held = std::max(held, value);
      value = lesser;
    }
  }
  OREFOLD_HOST_DEVICE static void merge(State& state, const State& other) {
    for (const double value : other.values) update(state, value);
  }
};

/// An operation whose state is one word, so it needs no lock.
struct Parity {
  using Value = unsigned;
  using State = unsigned;

  OREFOLD_HOST_DEVICE static void update(State& state, unsigned bits) { state ^= bits; }
  OREFOLD_HOST_DEVICE static void merge(State& state, State other) { state ^= other; }
};

struct OwnOperations {
  OREFOLD_HOST_DEVICE void operator()(Row<double> row, Updates<Parity>& parities, Updates<ThreeLargest>& lists) const {
    parities[static_cast<Index>(row[0])].update(row.number());
    lists[static_cast<Index>(row[0])].update(row[1]);
  }
};

TEST_P(ReduceWithLocks, AUsersOwnOperationsMatchALoop) {
  constexpr Index rows = 12001;
  for (const Index keys : {1, 37, 30011}) {
    const std::vector<double> values = keyed_rows(rows, keys);
    std::vector<unsigned> parities(keys);
    std::vector<std::vector<double>> sorted(keys, std::vector<double>(3, -HUGE_VAL));
    for (Index row = 0; row < rows; ++row) {
      parities[static_cast<Index>(values[2 * row])] ^= row;
      sorted[static_cast<Index>(values[2 * row])].push_back(values[2 * row + 1]);
    }
    for (auto& list : sorted) std::sort(list.rbegin(), list.rend());
    for (const Technique technique : techniques_for(GetParam())) {
      Data data(row_major(values.data(), rows, 2), config(3, technique));
      const auto [found, lists] = reduce(data, OwnOperations{}, Group<Parity>{keys}, Group<ThreeLargest>{keys});
      ASSERT_EQ(found.to_vector(), parities) << name_of(technique);
      for (Index key = 0; key < keys; ++key) {
        ASSERT_EQ(lists[key].values, (std::array{sorted[key][0], sorted[key][1], sorted[key][2]}))
            << name_of(technique);
      }
    }
  }
}

struct Translate {
  OREFOLD_HOST_DEVICE void operator()(Row<float> row, Span<int> codes, Updates<Count>& counts) const {
    ++counts[codes[static_cast<Index>(row[0])]];
  }
};

TEST_P(Reduce, ArraysReachTheFunctionAndABadElementIsAnError) {
  const std::vector<float> values{0, 1, 1, 2};
  Data data(row_major(values.data(), 4, 1), config());
  for (const int bad : {-1, 5}) {
    const auto out_of_range = [&] { reduce(data, Translate{}, std::array{0, bad, 0}, Group<Count>{5}); };
    EXPECT_TRUE(throws<InputError>(out_of_range, "Element " + std::to_string(bad)));
  }
  const auto [counts] = reduce(data, Translate{}, std::array{4, 2, 4}, Group<Count>{5});
  EXPECT_EQ(counts.to_vector(), (std::vector<Index>{0, 0, 2, 0, 2}));
  EXPECT_THROW(counts[5], InputError);
  EXPECT_EQ(std::get<0>(reduce(data, FoldColumn<Sum<double>>{}, Group<Sum<double>>{}))[0], 4) << "widened rows";
  EXPECT_THROW(reduce(data, Translate{}, std::array{0, 0, 0}, Group<Count>{0}), InputError);
  EXPECT_THROW(reduce(data, Translate{}, std::array{0, 0, 0}, Group<Count>{-1}), InputError);
  EXPECT_THROW(reduce(data, Translate{}, std::array{0, 0, 0}, Group<Count>{INT64_MAX}), LimitError);
}

TEST_P(Reduce, FloatRowsAreNeverMadeByRounding) {
  const std::vector<double> values{0.1};
  Data data(row_major(values.data(), 1, 1), config());
  EXPECT_TRUE(throws<InputError>([&] { reduce(data, Translate{}, std::array{0}, Group<Count>{}); }, "Row<double>"));
}

}  // namespace

// nvcc lets only a function with a public name hold such a lambda.
Plan count_odd_rows(Data& data, Index size, Index& odd) {
  const Index divisor = 2;
  const auto count = [=] OREFOLD_HOST_DEVICE(Row<double> row, Updates<Count>& counts) {
    ++counts[row.number() % divisor];
  };
  const auto [counts] = reduce(data, count, Group<Count>{size});
  odd = counts[1];
  return counts.plan();
}

TEST_P(Reduce, ALambdaRunsWithSmallGroupsCopiedAndLargeOnesShared) {
  const std::vector<std::int8_t> values(9001);
  Data data({values.data(), Scalar::int8, 9001, 1, 1}, config());
  for (const auto& [size, technique] :
       {std::pair{2, Technique::replication}, std::pair{4'000'000, Technique::atomic}}) {
    Index odd = 0;
    const Plan plan = count_odd_rows(data, size, odd);
    EXPECT_EQ(odd, 4500);
    EXPECT_EQ(plan.technique, technique) << plan;
    EXPECT_EQ(plan.on_gpu, GetParam() == "cuda");
  }
}

TEST_P(Reduce, RowsBeyondTheMemoryLimitPassThrough) {
  constexpr Index rows = 200'003;
  std::vector<float> values(rows);
  std::iota(values.begin(), values.end(), 0.0F);
  Config tight = config();
  tight.memory_limit = 400'000;
  Data data(row_major(values.data(), rows, 1), tight);
  for (int pass = 0; pass < 2; ++pass) {
    EXPECT_EQ(std::get<0>(reduce(data, FoldColumn<Sum<Index>>{}, Group<Sum<Index>>{}))[0], rows * (rows - 1) / 2);
  }
}

}  // namespace orefold::testing
