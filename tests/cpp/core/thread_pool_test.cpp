#include "core/thread_pool.hpp"

#include <gtest/gtest.h>

#include <chrono>
#include <latch>
#include <numeric>
#include <stdexcept>

namespace orefold {
namespace {

TEST(ThreadPool, RunsEveryTaskOnceAndNeverTwoOnOneWorker) {
  ThreadPool pool(7);
  for (Index count = 0; count < 300; ++count) {
    std::vector<int> runs(count);
    std::vector<Index> per_worker(pool.threads());
    pool.run(count, [&](Index task, int worker) {
      ++runs[task];
      ++per_worker[worker];
    });
    EXPECT_EQ(runs, std::vector<int>(count, 1));
    EXPECT_EQ(std::accumulate(per_worker.begin(), per_worker.end(), Index{0}), count);
  }
}

TEST(ThreadPool, WakesHelpersThatHaveGoneToSleep) {
  ThreadPool pool(4);
  for (int round = 0; round < 3; ++round) {
    std::latch all_present(4);
    pool.run(4, [&](Index /*task*/, int /*worker*/) { all_present.arrive_and_wait(); });
    EXPECT_TRUE(all_present.try_wait());
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

TEST(ThreadPool, StopsAtAnExceptionAndStaysUsable) {
  ThreadPool pool(3);
  const auto fail_once = [](Index task, int /*worker*/) {
    if (task == 50) throw std::domain_error("stop");
  };
  EXPECT_THROW(pool.run(Index{1} << 50, fail_once), std::domain_error);
  std::atomic<int> done{0};
  pool.run(20, [&](Index /*task*/, int /*worker*/) { ++done; });
  EXPECT_EQ(done, 20);
}

}  // namespace
}  // namespace orefold
