// Tests how CPU threads share a reduction object.

#include <unistd.h>

#include <atomic>
#include <fstream>
#include <latch>
#include <numeric>
#include <orefold/kmeans.hpp>
#include <orefold/reduce.hpp>
#include <set>
#include <sstream>
#include <thread>

#include "core/machine.hpp"
#include "support.hpp"

namespace orefold::testing {
namespace {

using enum Technique;

/// Returns rows that hold nothing, for functions that go by the row's number.
Data blank_rows(Index rows, const Config& config) {
  static constexpr double zero = 0;
  return Data({&zero, Scalar::float64, rows, 1, 0, 0}, config);
}

Config on_cpu(int threads, Technique technique = automatic, Index memory_limit = 0) {
  return {.device = "cpu", .threads = threads, .memory_limit = memory_limit, .technique = technique};
}

TEST(Layout, LocksLieWhereThePaperPutsThem) {
  const auto layout = [](Technique technique) { return detail::Layout::of<std::int32_t>(technique); };
  constexpr Index size = 16000;
  for (const Index element : {0, 1, 14, 15, 16, 4096, 15999}) {
    EXPECT_EQ(layout(full_locking).state_offset(element), 4 * element);
    EXPECT_EQ(layout(full_locking).lock_offset(element, size), 4 * (size + element));
    EXPECT_EQ(layout(fixed_locking).lock_offset(element, size), 4 * (size + element % 4096));
    EXPECT_EQ(layout(optimized_locking).lock_offset(element, size), 4 * (2 * element));
    EXPECT_EQ(layout(optimized_locking).state_offset(element), 4 * (2 * element + 1));
    EXPECT_EQ(layout(cache_sensitive_locking).lock_offset(element, size), 4 * (element / 15 * 16));
    EXPECT_EQ(layout(cache_sensitive_locking).state_offset(element), 4 * (element + element / 15 + 1));
  }
}

TEST(Layout, NoTwoElementsOrLocksOverlapAtAnySize) {
  constexpr Index size = 70;
  for (const auto& [bytes, alignment] : {std::pair{1, 1}, {3, 1}, {12, 4}, {24, 8}, {56, 8}, {64, 64}, {100, 4}}) {
    for (const Technique technique : all_techniques) {
      const detail::Layout layout(technique == automatic ? atomic : technique, bytes, alignment);
      std::vector<int> users(layout.bytes(size));
      for (Index element = 0; element < size; ++element) {
        ASSERT_EQ(layout.state_offset(element) % alignment, 0);
        for (Index byte = 0; byte < bytes; ++byte) ++users.at(layout.state_offset(element) + byte);
        if (layout.owns_lock(element)) ++users.at(layout.lock_offset(element, size));
      }
      EXPECT_EQ(std::ranges::max(users), 1) << name_of(technique) << ' ' << bytes;
    }
  }
}

double resident_bytes() {
  double pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * static_cast<double>(sysconf(_SC_PAGESIZE));
}

TEST(Sharing, MeasuredMemoryFollowsThePapersFormulas) {
  constexpr int threads = 4;
  constexpr Index size = 8 << 20;
  constexpr double bytes = 8.0 * size;
  const std::pair<Technique, double> formulas[] = {{replication, threads * bytes},
                                                   {full_locking, 2 * bytes},
                                                   {optimized_locking, 2 * bytes},
                                                   {fixed_locking, (1 + 4096.0 / size) * bytes},
                                                   {cache_sensitive_locking, (1 + 1.0 / 7) * bytes},
                                                   {atomic, bytes}};
  for (const auto& [technique, formula] : formulas) {
    Data data = blank_rows(100'000, on_cpu(threads, technique));
    const double before = resident_bytes();
    std::latch arrivals(threads);
    std::atomic<double> during{0};
    // Once the first rows have been timed, no thread goes on until all have made their copies, and one has measured.
    const auto measure = [&](Row<double> row, Updates<Count>& /*counts*/) {
      if (during > 0 || row.number() < 1000) return;
      arrivals.arrive_and_wait();
      during = resident_bytes();
    };
    const auto [counts] = reduce(data, measure, Group<Count>{size});
    EXPECT_NEAR(static_cast<double>(counts.plan().bytes), formula, 64) << name_of(technique);
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
    EXPECT_NEAR(during - before, formula, 0.07 * formula) << name_of(technique);
#else
    EXPECT_GT(before, 0);  // A sanitizer's own memory would hide the difference.
#endif
  }
}

TEST(Sharing, LocksLoseNothingWithManyMoreThreadsThanCores) {
  constexpr Index rows = 200'000;
  for (const Technique technique : all_techniques) {
    Data data = blank_rows(rows, on_cpu(64, technique));
    const auto count = [](Row<double> row, Updates<Count>& counts) { ++counts[row.number() % 2]; };
    EXPECT_EQ(std::get<0>(reduce(data, count, Group<Count>{2})).to_vector(), std::vector<Index>(2, rows / 2));
  }
}

TEST(Sharing, EachGroupHasItsOwnTechnique) {
  Data data = blank_rows(50'000, on_cpu(3, fixed_locking));
  const auto count = [](Row<double> row, auto&... groups) { (++groups[row.number() % 10], ...); };
  const auto [first, second, third] =
      reduce(data, count, Group<Count>{10, replication, "bins"}, Group<Count>{10, atomic}, Group<Count>{10});
  EXPECT_EQ((std::ostringstream() << first.plan()).str(), "bins: replication in 3 copies, 240 B. It was asked for.");
  EXPECT_EQ(second.plan().technique, atomic);
  EXPECT_EQ(third.plan().technique, fixed_locking);
  for (const auto& counts : {first, second, third}) EXPECT_EQ(counts.to_vector(), std::vector<Index>(10, 5000));
}

/// Half of the rows go to 100 elements.
Index skewed_element(Index row, Index size) {
  return (row % 2 == 0 ? row % 200 : row) * 7919 % size;
}

TEST(Sharing, SamplingSeesEachRowOnceAndSkewKeepsHotElementsApart) {
  constexpr Index rows = 300'000;
  constexpr Index size = 400'000;
  std::vector<Index> expected(size);
  for (Index row = 0; row < rows; ++row) ++expected[skewed_element(row, size)];
  std::atomic<Index> calls{0};
  const auto count = [&](Row<double> row, Updates<Count>& counts, Updates<Sum<float>>& sums) {
    ++calls;
    ++counts[skewed_element(row.number(), size)];
    sums[skewed_element(row.number(), size)] += 1;
  };
  Data data = blank_rows(rows, on_cpu(8, automatic, 64'000'000));
  const auto [counts, sums] = reduce(data, count, Group<Count>{size}, Group<Sum<float>>{size});
  EXPECT_EQ(calls, rows);
  EXPECT_EQ(counts.to_vector(), expected);
  EXPECT_EQ(sums.to_vector(), std::vector<double>(expected.begin(), expected.end()));
  EXPECT_TRUE(counts.plan().keeps_hot_elements) << counts.plan();
  EXPECT_TRUE(sums.plan().keeps_hot_elements) << sums.plan();
}

TEST(Sharing, ASampleIsNotLostWhenCopiesAreChosen) {
  const Index size = cache_sizes().per_core / 8;
  Data data = blank_rows(1000, on_cpu(2));
  const auto count_all = [](Row<double> /*row*/, Updates<Count>& counts) {
    for (Index element = 0; element < counts.size(); element += 64) ++counts[element];
  };
  const auto [counts] = reduce(data, count_all, Group<Count>{size});
  EXPECT_EQ(counts.plan().technique, replication) << counts.plan();
  for (Index element = 0; element < size; ++element) ASSERT_EQ(counts[element], element % 64 == 0 ? 1000 : 0);
}

TEST(Sharing, ARowWithVeryManyUpdatesEndsTheSampleAtOnce) {
  constexpr Index size = 1'000'000;
  Index updated = 0;
  Index updated_when_planned = 0;
  Config config = on_cpu(2, automatic, 20'000'000);
  config.on_plan = [&](const Plan& /*plan*/) { updated_when_planned = updated; };
  Data data = blank_rows(3, config);
  const auto count_all = [&](Row<double> row, Updates<Count>& counts, Updates<Max<Index>>& last_rows) {
    for (Index element = 0; element < size; ++element) {
      ++counts[element];
      last_rows[element].update(row.number());
      if (row.number() == 0) ++updated;
    }
  };
  const auto [counts, last_rows] = reduce(data, count_all, Group<Count>{size}, Group<Max<Index>>{size});
  EXPECT_LT(updated_when_planned, size / 10);
  EXPECT_EQ(counts.to_vector(), std::vector<Index>(size, 3));
  EXPECT_EQ(last_rows.to_vector(), std::vector<Index>(size, 2));
}

TEST(Sharing, ASlowFunctionIsSharedOutAndSoonCancelled) {
  std::atomic<Index> calls{0};
  Config config = on_cpu(2);
  config.on_progress = [&](const Progress& /*progress*/) {
    if (calls > 300) throw std::domain_error("cancelled");
  };
  Data data = blank_rows(1'000'000, config);
  const auto slow = [&](Row<double> /*row*/) {
    ++calls;
    std::this_thread::sleep_for(std::chrono::microseconds(500));
  };
  EXPECT_THROW(reduce(data, slow), std::domain_error);
  EXPECT_LT(calls, 3000);
}

template <class Op, class Value>
concept Takes = requires(Updates<Op>& group, Value value) { group[0].update(value); };
template <class Op, class Value>
concept Adds = requires(Updates<Op>& group, Value value) { group[0] += value; };

static_assert(Adds<Sum<double>, int> && Adds<Sum<double>, float> && Adds<Sum<Index>, unsigned>);
static_assert(!Adds<Sum<Index>, double> && !Adds<Sum<float>, double> && !Adds<Min<double>, double>);
static_assert(Takes<Min<double>, float> && !Takes<Min<float>, double>);

TEST(Sharing, WhatCannotFitIsRefusedAndTheDataStillWorks) {
  Data data = blank_rows(50'000, on_cpu(4, automatic, 10'000'000));
  const auto count = [](Row<double> row, Updates<Count>& counts) { ++counts[row.number()]; };
  EXPECT_TRUE(throws<LimitError>([&] { reduce(data, count, Group<Count>{500'000, replication}); }, "16 MB needed"));
  EXPECT_TRUE(throws<LimitError>([&] { reduce(data, count, Group<Count>{2'000'000}); }, "16 MB needed"));
  EXPECT_EQ(std::get<0>(reduce(data, count, Group<Count>{1'000'000}))[49'999], 1);
}

TEST(Sharing, AnExceptionFromTheFunctionEndsThePass) {
  for (const Technique technique : all_techniques) {
    Data data = blank_rows(50'000, on_cpu(4, technique));
    const auto failing = [](Row<double> row, Updates<Count>& counts) {
      if (row.number() == 31'000) throw std::domain_error("row 31000");
      ++counts[0];
    };
    EXPECT_THROW(reduce(data, failing, Group<Count>{}), std::domain_error);
  }
}

TEST(Sharing, KMeansGivesTheSameBitsUnderEveryTechnique) {
  constexpr Index rows = 20'000;
  const auto values = blobs<float>(rows, 9);
  std::vector<double> weights(rows);
  std::iota(weights.begin(), weights.end(), 0.1);
  const kmeans::Options options{.clusters = 11, .start = {}, .max_iterations = 4, .features = {.standardize = true}};
  const kmeans::Fit expected = kmeans::fit(row_major(values.data(), rows, 9), options, on_cpu(1), weights);
  for (const Technique technique : all_techniques) {
    std::set<Technique> of_sums;
    Config config = on_cpu(4, technique);
    config.on_plan = [&](const Plan& plan) {
      if (plan.group == "cluster sums") of_sums.insert(plan.technique);
    };
    const kmeans::Fit fit = kmeans::fit(row_major(values.data(), rows, 9), options, config, weights);
    EXPECT_EQ(of_sums, std::set{technique == automatic ? replication : technique});
    EXPECT_EQ(fit.model.centres, expected.model.centres) << name_of(technique);
    EXPECT_EQ(fit.cluster_inertia, expected.cluster_inertia);
    EXPECT_EQ(fit.cluster_sizes, expected.cluster_sizes);
  }
}

using HostOnly = OnDevice;
OREFOLD_ON_EACH_DEVICE(HostOnly);

TEST_P(HostOnly, AFunctionWithoutGpuCodeNeverMovesToTheCpuInSilence) {
  Data data = blank_rows(3, config());
  const auto count = [&] {
    return std::get<0>(reduce(data, [](Row<double>, Updates<Count>& counts) { ++counts[0]; }, Group<Count>{}))[0];
  };
  if (GetParam() == "cpu") {
    EXPECT_EQ(count(), 3);
  } else {
    EXPECT_TRUE(throws<DeviceError>(count, "orefold/cuda.cuh"));
  }
}

}  // namespace
}  // namespace orefold::testing
