#include "core/running_total.hpp"

#include <gtest/gtest.h>

#include <chrono>
#include <stdexcept>

namespace orefold {
namespace {

TEST(RunningTotal, GivesEachTaskTheSumOfTheEarlierOnes) {
  for (const int threads : {1, 2, 7}) {
    Context context({"cpu", threads});
    for (const Index tasks : {0, 1, 5, 1000}) {
      RunningTotal total(context, tasks);
      context.run(tasks,
                  [&](Index task, int worker) { EXPECT_EQ(total.add(task, worker, task), task * (task - 1) / 2); });
      EXPECT_EQ(total.all(), tasks * (tasks - 1) / 2);
    }
  }
}

TEST(RunningTotal, StopsWaitingForATaskThatFailed) {
  Context context({"cpu", 4});
  RunningTotal total(context, 100);
  const auto add_or_fail = [&](Index task, int worker) {
    if (task == 10) {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      throw std::domain_error("stop");
    }
    total.add(task, worker, 1);
  };
  EXPECT_THROW(context.run(100, add_or_fail), std::domain_error);
}

}  // namespace
}  // namespace orefold
