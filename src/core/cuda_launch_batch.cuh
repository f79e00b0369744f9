#pragma once

#include <deque>
#include <functional>

#include "core/cuda.cuh"

namespace orefold::gpu {

/// Collects some launches with the short lists that they read, and sends all the lists in one copy. For small kernels,
/// a copy for each list would take as long as the work.
class LaunchBatch {
 public:
  explicit LaunchBatch(Budget& budget) : budget_(budget) {}

  /// Returns the address that a list has on the GPU during the next `run`, or null if it is empty.
  template <class T>
  T* operator()(const std::vector<T>& list) {
    if (list.empty()) return nullptr;
    const auto bytes = std::as_bytes(std::span(list));
    const Index size = round_up(std::ssize(bytes), 16);
    if (pages_.empty() || std::ssize(pages_.back().staged) + size > pages_.back().capacity) {
      const Index capacity = std::max(2 * size, pages_.empty() ? Index{1} << 16 : 2 * pages_.back().capacity);
      pages_.push_back({budget_.allocate(capacity, "a pass's lists"), capacity, {}});
    }
    Page& page = pages_.back();
    const Index start = std::ssize(page.staged);
    page.staged.insert(page.staged.end(), bytes.begin(), bytes.end());
    page.staged.resize(start + size);
    return reinterpret_cast<T*>(page.memory.data() + start);
  }

  void add(std::function<void()> launch) { launches_.push_back(std::move(launch)); }

  /// Queues the copy, and then the launches in their order.
  void run() {
    for (Page& page : pages_) {
      if (!page.staged.empty()) queue_upload<std::byte>(page.memory.data(), page.staged);
      page.staged.clear();
    }
    for (const std::function<void()>& launch : std::exchange(launches_, {})) launch();
    while (pages_.size() > 1) pages_.pop_front();
  }

 private:
  struct Page {
    Buffer memory;
    Index capacity;
    std::vector<std::byte> staged;
  };

  Budget& budget_;
  std::deque<Page> pages_;
  std::vector<std::function<void()>> launches_;
};

}  // namespace orefold::gpu
