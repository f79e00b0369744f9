#include "reduce/planner.hpp"

#include <cmath>
#include <map>
#include <numeric>

#include "core/random.hpp"
#include "support.hpp"

namespace orefold::testing {
namespace {

using enum Technique;

constexpr Index mebibyte = 1 << 20;
constexpr Resources server{16, {2 * mebibyte, 64 * mebibyte}, Index{100} << 30};

GroupSpec counts(Index bytes) {
  return {"counts", bytes / 8, 8, 8, true};
}

TEST(Planner, SmallGroupsAreReplicatedWithoutASample) {
  EXPECT_FALSE(needs_update_estimate(counts(4096), server));
  const Plan plan = plan_on_cpu(counts(4096), server);
  EXPECT_EQ(plan.technique, replication);
  EXPECT_EQ(plan.bytes, 16 * 4096);
}

TEST(Planner, CopiesOfALargeGroupNeedEnoughUpdates) {
  const GroupSpec spec = counts(8 * mebibyte);
  EXPECT_TRUE(needs_update_estimate(spec, server));
  EXPECT_EQ(plan_on_cpu(spec, server, UpdateEstimate{1e6, 0}).technique, atomic);
  EXPECT_EQ(plan_on_cpu(spec, server, UpdateEstimate{1e10, 0}).technique, replication);
  EXPECT_EQ(plan_on_cpu(spec, {1, server.caches, server.memory}).technique, replication);
}

TEST(Planner, SkewAndCachesMoveTheChoice) {
  const GroupSpec spec = counts(16 * mebibyte);
  EXPECT_FALSE(plan_on_cpu(spec, server, UpdateEstimate{1e6, 0}).keeps_hot_elements);
  EXPECT_TRUE(plan_on_cpu(spec, server, UpdateEstimate{1e6, 0.5}).keeps_hot_elements);
  EXPECT_EQ(plan_on_cpu(spec, {16, {64 * mebibyte, 0}, server.memory}, UpdateEstimate{1e6, 0}).technique, replication);
}

TEST(Planner, ChoosesWhatWonOnSixteenCores) {
  const Resources measured{16, {2 * mebibyte, 105 * mebibyte}, server.memory};
  const auto choice = [&](Index mebibytes, double hot_share) {
    return plan_on_cpu(counts(mebibytes * mebibyte), measured, UpdateEstimate{5e7, hot_share}).technique;
  };
  EXPECT_EQ(choice(4, 0), replication);
  EXPECT_EQ(choice(16, 0), atomic);
  EXPECT_EQ(choice(16, 0.35), replication);
  EXPECT_EQ(choice(64, 0.35), atomic);
}

TEST(Planner, LessMemoryBringsLeanerTechniques) {
  const GroupSpec lists{"lists", mebibyte / 8, 24, 8, false};
  const auto under = [&](Index memory) {
    return plan_on_cpu(lists, {16, server.caches, memory}, UpdateEstimate{1e11, 0});
  };
  EXPECT_EQ(under(125 * mebibyte).technique, replication);
  EXPECT_EQ(under(12 * mebibyte).technique, optimized_locking);
  EXPECT_NE(under(12 * mebibyte).reason.find("memory limit"), std::string::npos);
  EXPECT_EQ(under(4 * mebibyte).technique, fixed_locking);
  EXPECT_LE(under(4 * mebibyte).bytes, 3 * mebibyte + 40000);
}

TEST(Planner, SaysSoWhenAnElementCannotBeAtomic) {
  const Plan plan = plan_on_cpu({"lists", 10, 80, 8, false, 0, atomic}, server);
  EXPECT_EQ(plan.technique, optimized_locking);
  EXPECT_NE(plan.reason.find("Atomics were asked for"), std::string::npos);
}

TEST(Planner, AGpuCopiesWhatFitsInSharedMemory) {
  EXPECT_EQ(plan_on_gpu(counts(64), 48 << 10, 32).copies, 32);
  EXPECT_EQ(plan_on_gpu(counts(48 << 10), 48 << 10, 32).technique, replication);
  EXPECT_EQ(plan_on_gpu(counts(49 << 10), 48 << 10, 32).technique, atomic);
  EXPECT_EQ(plan_on_gpu({"lists", 1000, 80, 8, false}, 48 << 10, 32).technique, full_locking);
}

TEST(UpdateEstimate, ScalesASampleAndFindsItsHotShare) {
  std::vector<Index> elements(1000);
  std::iota(elements.begin(), elements.end(), 0);
  EXPECT_EQ(UpdateEstimate::estimate(elements, 0.25).updates, 4000);
  EXPECT_EQ(UpdateEstimate::estimate(elements, 0.25).hot_share, 0);
  std::fill_n(elements.begin(), 300, 5);
  EXPECT_EQ(UpdateEstimate::estimate(elements, 0.25).hot_share, 0.3);
  EXPECT_EQ(UpdateEstimate::estimate({}, 0).updates, 0);
}

TEST(UpdateEstimate, TellsHotElementsFromRareOnesThatShareTheirHashes) {
  std::vector<Index> elements;
  Index hot = 0;
  const RandomStream random{1};
  std::map<Index, Index> hits;
  for (Index draw = 0; draw < 100'000; ++draw) {
    elements.push_back(static_cast<Index>(std::pow(1e12, random.uniform(draw))));
    ++hits[elements.back()];
  }
  for (const auto& [element, count] : hits) hot += count >= std::ssize(elements) / 2048 ? count : 0;
  EXPECT_EQ(UpdateEstimate::estimate(elements, 1).hot_share, static_cast<double>(hot) / 100'000);
}

TEST(Technique, NamesGoBothWays) {
  for (const Technique technique : all_techniques) EXPECT_EQ(technique_named(name_of(technique)), technique);
  EXPECT_TRUE(throws<InputError>([] { technique_named("locks"); }, "cache_sensitive_locking"));
}

}  // namespace
}  // namespace orefold::testing
