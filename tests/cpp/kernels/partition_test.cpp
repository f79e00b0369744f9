#include "kernels/partition.hpp"

#include "core/random.hpp"
#include "support.hpp"

namespace orefold::testing {
namespace {

TEST(Partition, ThreadsKeepEveryItemAndPutItOnItsSide) {
  Context context(Config{.threads = 7});
  for (const Index count : {1, 8191, 8192, 8193, 16384, 100'000}) {
    for (const std::uint64_t percent : {0, 1, 50, 99, 100}) {
      for (const Index run : {1, 5000}) {
        const auto is_first = [=](Index item) { return RandomStream{7}.bits(item / run) % 100 < percent; };
        std::vector<Index> all(count);
        std::iota(all.begin(), all.end(), 0);
        std::vector<Index> items = all;
        std::vector<Index> spare(count);
        EXPECT_EQ(partition_by(context, std::span(items), spare.data(), is_first),
                  std::ranges::count_if(all, is_first));
        EXPECT_TRUE(std::ranges::is_partitioned(items, is_first));
        std::ranges::sort(items);
        EXPECT_EQ(items, all);
      }
    }
  }
}

}  // namespace
}  // namespace orefold::testing
