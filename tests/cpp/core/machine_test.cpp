#include "core/machine.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <atomic>
#include <fstream>
#include <map>
#include <string>
#include <thread>

#include "core/memory.hpp"
#include "orefold/error.hpp"

namespace orefold {
namespace {

namespace fs = std::filesystem;

ContainerLimits limits_given(const std::map<std::string, std::string>& files) {
  const fs::path root = fs::temp_directory_path() / ("orefold-test-" + std::to_string(getpid()));
  for (const auto& [name, text] : files) {
    fs::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  }
  const ContainerLimits limits = read_container_limits(root);
  fs::remove_all(root);
  return limits;
}

TEST(Container, TheTightestVersion2LimitCounts) {
  const ContainerLimits limits = limits_given({{"proc/self/cgroup", "0::/pods/one\n"},
                                               {"sys/fs/cgroup/pods/cpu.max", "250000 100000\n"},
                                               {"sys/fs/cgroup/pods/memory.max", "9000\n"},
                                               {"sys/fs/cgroup/pods/one/cpu.max", "max 100000\n"},
                                               {"sys/fs/cgroup/pods/one/memory.max", "4000\n"}});
  EXPECT_EQ(limits.cpus, 3);
  EXPECT_EQ(limits.memory, 4000);
}

TEST(Container, TheThrottlingThresholdLimitsMemoryToo) {
  const auto memory_given = [](const std::string& high) {
    return limits_given({{"proc/self/cgroup", "0::/user/job\n"},
                         {"sys/fs/cgroup/user/memory.high", high},
                         {"sys/fs/cgroup/user/job/memory.max", "7000\n"}})
        .memory;
  };
  EXPECT_EQ(memory_given("5000\n"), 5000);
  EXPECT_EQ(memory_given("8000\n"), 7000);
  EXPECT_EQ(memory_given("max\n"), 7000);
}

TEST(Container, AVersion1QuotaLimitsTheDefaultThreads) {
  const ContainerLimits limits = limits_given({{"proc/self/cgroup", "4:memory:/box\n3:cpu,cpuacct:/box\n"},
                                               {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n"},
                                               {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n"}});
  EXPECT_EQ(usable_cpus(limits), 1);
  EXPECT_FALSE(limits.memory);
}

TEST(Container, NoQuotaIsNoLimit) {
  EXPECT_FALSE(limits_given({{"proc/self/cgroup", "3:cpu:/\n"},
                             {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n"},
                             {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}})
                   .cpus);
}

TEST(Budget, CountsBuffersUntilTheyAreDestroyed) {
  Budget budget(host, 1000);
  {
    const Buffer held = budget.allocate(600, "a test");
    EXPECT_THROW(budget.allocate(401, "a test"), LimitError);
    EXPECT_FALSE(budget.allocate_if_spare(201));
    EXPECT_TRUE(budget.allocate_if_spare(200));
  }
  EXPECT_EQ(budget.available(), 1000);
}

TEST(Budget, ThreadsNeverTakeMoreThanTheLimit) {
  Budget budget(host, 1000);
  std::atomic<Index> least = 1000;
  const auto compete = [&] {
    for (int round = 0; round < 50'000; ++round) {
      const std::optional<Reservation> held = budget.try_reserve(600, 0);
      if (const Index left = budget.available(); held && left < least) least = left;
    }
  };
  {
    const std::jthread other(compete);
    compete();
  }
  EXPECT_EQ(least, 400);
}

TEST(Budget, ThreadsThatTakeWhatIsLeftAreNeverRefused) {
  Budget budget(host, 1000);
  const auto compete = [&] {
    for (int round = 0; round < 50'000; ++round) {
      const Index bytes = budget.reserve_up_to(600).bytes();
      ASSERT_TRUE(bytes == 600 || bytes == 400);
    }
  };
  const std::jthread other(compete);
  compete();
}

}  // namespace
}  // namespace orefold
