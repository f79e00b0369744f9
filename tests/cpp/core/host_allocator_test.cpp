#include "core/host_allocator.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <vector>

#include "core/context.hpp"

namespace orefold {
namespace {

TEST(HostAllocator, BlocksAreAlignedAndDoNotOverlap) {
  Context context(Config{.threads = 4, .memory_limit = Index{1} << 28});
  context.run(64, [&](Index task, int /*worker*/) {
    std::vector<std::pair<Buffer, Index>> blocks;
    for (Index bytes = 1 + task; bytes < 3 * huge_page; bytes = bytes * 5 / 2) {
      const auto& [block, size] = blocks.emplace_back(context.budget(host).allocate(bytes, "a test"), bytes);
      EXPECT_EQ(reinterpret_cast<std::uintptr_t>(block.data()) % 64, 0U);
      std::fill_n(block.data<std::uint8_t>(), size, task + size);
    }
    for (const auto& [block, size] : blocks) {
      const auto* bytes = block.data<std::uint8_t>();
      EXPECT_EQ(std::count(bytes, bytes + size, static_cast<std::uint8_t>(task + size)), size);
    }
  });
}

TEST(HostAllocator, GivesMoreBlocksThanAProcessMayMap) {
  host_allocator::set_limit(Index{1} << 20);
  std::vector<void*> blocks(70'000);
  for (void*& block : blocks) block = host_allocator::allocate(16 << 10);
  EXPECT_EQ(std::ranges::count(blocks, nullptr), 0);
  for (const std::size_t first : {0, 1}) {
    for (std::size_t number = first; number < blocks.size(); number += 2) host_allocator::release(blocks[number]);
  }
}

#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
Index resident_bytes() {
  Index size = 0;
  Index resident = 0;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return 4096 * resident;
}

TEST(HostAllocator, KeepsLittleOfWhatThreadsHaveFreed) {
  constexpr Index limit = Index{64} << 20;
  Context context(Config{.threads = 8, .memory_limit = limit});
  const Index before = resident_bytes();
  std::vector<Buffer> blocks(100);
  std::vector<Buffer> small_blocks(blocks.size());  // They would keep a heap from shrinking.
  context.run(std::ssize(blocks), [&](Index number, int /*worker*/) {
    const Index bytes = 100'000 + 8000 * number;
    blocks[number] = context.budget(host).allocate(bytes, "a test");
    std::fill_n(blocks[number].data<char>(), bytes, 1);
    small_blocks[number] = context.budget(host).allocate(2000, "a test");
  });
  blocks.clear();
  EXPECT_LT(resident_bytes() - before, limit / 8);
}
#endif

}  // namespace
}  // namespace orefold
