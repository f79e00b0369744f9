#include "core/host_allocator.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <list>
#include <map>
#include <thread>
#include <unordered_map>

#include "core/fork.hpp"
#include "core/memory.hpp"

namespace orefold::host_allocator {
namespace {

#ifdef __SANITIZE_ADDRESS__
constexpr bool is_sanitized = true;  // The sanitizer checks only what malloc returns.
#else
constexpr bool is_sanitized = false;
#endif

/// Blocks are mapped from this size on. malloc is faster for small ones, but a tight limit has no room for what it
/// keeps.
constexpr Index tight_mapping_threshold = Index{16} << 10;
constexpr Index usual_mapping_threshold = Index{256} << 10;
std::atomic<Index> mapping_threshold = usual_mapping_threshold;

/// A larger block is not cached, since it takes long to fill and few calls could use it.
constexpr Index largest_cached_block = Index{32} << 20;
constexpr Index largest_cache = Index{256} << 20;

/// Linux allows a process 65,530 mappings. Beyond this many blocks, further ones come from malloc.
constexpr std::size_t most_mappings = 16384;

constexpr Index block_alignment = 64;
constexpr Index small_page_bytes = 4096;

/// Aligns a block of malloc's, and stores that block's address before it. aligned_alloc would fragment the heap: before
/// glibc 2.38, it cannot reuse a freed block for another of the same size.
void* allocate_with_malloc(Index bytes) {
  auto* whole = static_cast<std::byte*>(std::malloc(round_up(bytes, block_alignment) + block_alignment));
  if (whole == nullptr) return nullptr;
  std::byte* block = whole + block_alignment - reinterpret_cast<std::uintptr_t>(whole) % block_alignment;
  reinterpret_cast<void**>(block)[-1] = whole;
  return block;
}

void release_to_malloc(void* block) {
  std::free(static_cast<void**>(block)[-1]);
}

/// Rounds a size up to one of eight in each doubling, so that a freed block suits later requests of a similar size.
Index size_class_of(Index bytes) {
  const auto step = static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(bytes)) / 8);
  return round_up(bytes, std::clamp(step, small_page_bytes, huge_page));
}

/// A block of pages from the system, which go back to it when this is destroyed.
class MappedBlock {
 public:
  explicit MappedBlock(Index bytes) : bytes_(bytes), extent_(bytes + (bytes >= huge_page ? huge_page : 0)) {
    start_ = mmap(nullptr, extent_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start_ == MAP_FAILED) return;
    data_ = start_;
    if (bytes < huge_page) return;
    std::size_t room = extent_;
    ask_for_huge_pages(std::align(huge_page, bytes, data_, room), bytes);
  }
  MappedBlock(const MappedBlock&) = delete;
  MappedBlock& operator=(const MappedBlock&) = delete;
  ~MappedBlock() {
    if (data_ != nullptr) munmap(start_, extent_);
  }

  /// Returns the first byte, or null if the system had no memory.
  void* data() const { return data_; }
  Index bytes() const { return bytes_; }

  // These tell when a cached block was freed, and by which thread.
  Index release_number = 0;
  std::thread::id last_user;

 private:
  Index bytes_;
  std::size_t extent_;
  void* start_;
  void* data_ = nullptr;
};

/// Owns the process's mapped blocks. Fresh pages are slow to touch, so it caches freed blocks, by size.
///
/// Blocks move between lists, so that releasing allocates nothing, and no lock is held while the system maps or unmaps.
class BlockPool {
 public:
  /// Returns null if there are too many mappings, or the system has no memory.
  void* allocate(Index bytes) {
    Blocks taken;
    {
      const std::scoped_lock lock(mutex_);
      if (bytes <= largest_cached_block) {
        Blocks& same_size = cached_[bytes];
        if (!same_size.empty()) move_from_cache(same_size, warmest_of(same_size), taken);
      }
      if (!taken.empty()) return lend(taken);
      if (lent_.size() >= most_mappings) return nullptr;
    }
    if (taken.emplace_back(bytes).data() == nullptr) return nullptr;
    const std::scoped_lock lock(mutex_);
    return lend(taken);
  }

  /// Takes a block back, and returns false if it is not one of the pool's.
  bool release(void* block) noexcept {
    Blocks evicted;
    const std::scoped_lock lock(mutex_);
    const auto found = lent_.find(block);
    if (found == lent_.end()) return false;
    evicted.swap(found->second);
    lent_.erase(found);
    const Index bytes = evicted.front().bytes();
    if (bytes > std::min(largest_cached_block, most_cached_)) return true;
    evicted.front().release_number = ++releases_;
    evicted.front().last_user = std::this_thread::get_id();
    Blocks& same_size = cached_.find(bytes)->second;
    same_size.splice(same_size.begin(), evicted);
    cached_bytes_ += bytes;
    evict(most_cached_, evicted);
    return true;
  }

  void limit_cache(Index bytes) {
    Blocks evicted;
    const std::scoped_lock lock(mutex_);
    most_cached_ = bytes;
    evict(most_cached_, evicted);
  }

  void empty_cache() noexcept {
    Blocks evicted;
    const std::scoped_lock lock(mutex_);
    evict(0, evicted);
  }

 private:
  using Blocks = std::list<MappedBlock>;

  /// Prefers a block that this thread has just freed, which is still in its core's cache.
  static Blocks::iterator warmest_of(Blocks& same_size) {
    const auto end = std::next(same_size.begin(), std::min<Index>(std::ssize(same_size), 64));
    const auto own = std::ranges::find(same_size.begin(), end, std::this_thread::get_id(), &MappedBlock::last_user);
    return own != end ? own : same_size.begin();
  }

  void* lend(Blocks& one) {
    void* block = one.front().data();
    lent_[block].swap(one);
    return block;
  }

  void move_from_cache(Blocks& same_size, Blocks::iterator block, Blocks& destination) {
    cached_bytes_ -= block->bytes();
    destination.splice(destination.end(), same_size, block);
  }

  /// Evicts the blocks that have lain longest in the cache.
  void evict(Index kept_bytes, Blocks& evicted) {
    const auto age = [&](const auto& entry) {
      return entry.second.empty() ? -1 : releases_ - entry.second.back().release_number;
    };
    while (cached_bytes_ > kept_bytes) {
      Blocks& oldest = std::ranges::max_element(cached_, {}, age)->second;
      move_from_cache(oldest, std::prev(oldest.end()), evicted);
    }
  }

  ForkSafeMutex mutex_;
  std::unordered_map<void*, Blocks> lent_;  // Each list has one block.
  std::map<Index, Blocks> cached_;          // Each size has a list, in which the block that was freed last comes first.
  Index cached_bytes_ = 0;
  Index most_cached_ = largest_cache;
  Index releases_ = 0;
};

BlockPool& block_pool() {
  static BlockPool* const pool = new BlockPool;  // It is never destroyed, as buffers may be freed during exit.
  return *pool;
}

/// The pool is made before `main`, since a forked child would wait for ever for one that another thread was making.
[[maybe_unused]] const BlockPool& early_block_pool = block_pool();

}  // namespace

void set_limit(Index limit) {
  mapping_threshold = std::clamp(limit / 8192, tight_mapping_threshold, usual_mapping_threshold);
  block_pool().limit_cache(std::min(limit / 16, largest_cache));
}

void* allocate(Index bytes) {
  if (is_sanitized || bytes < mapping_threshold) return allocate_with_malloc(bytes);
  if (void* block = block_pool().allocate(size_class_of(bytes))) return block;
  void* block = allocate_with_malloc(bytes);
  if (block != nullptr) ask_for_huge_pages(block, bytes);
  return block;
}

void release(void* block) noexcept {
  const bool may_be_mapped = reinterpret_cast<std::uintptr_t>(block) % small_page_bytes == 0;
  if (!may_be_mapped || !block_pool().release(block)) release_to_malloc(block);
}

void empty_cache() noexcept {
  block_pool().empty_cache();
}

void ask_for_huge_pages([[maybe_unused]] void* memory, [[maybe_unused]] std::size_t bytes) {
#ifdef MADV_HUGEPAGE
  if (std::align(huge_page, huge_page, memory, bytes) != nullptr) madvise(memory, bytes, MADV_HUGEPAGE);
#endif
}

}  // namespace orefold::host_allocator
