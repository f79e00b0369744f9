#pragma once

// The threads of a depth-first search share their work as tasks. A thread gives a node away when another is idle.

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <variant>
#include <vector>

#include "mining/itemsets/nodes.hpp"

namespace orefold::itemsets {

/// Holds a node of the search that owns its memory, and whose branches any thread may take.
struct SearchTask {
  SearchTask(SearchPath to_here, std::variant<BitmapNode, ListNode> owned)
      : path(std::move(to_here)),
        node(std::move(owned)),
        left(std::visit([](const auto& any) { return any.branches; }, node)) {}

  SearchPath path;
  std::variant<BitmapNode, ListNode> node;
  /// It counts the branches not yet taken. The last goes first, as it has the most items to add.
  std::atomic<Index> left;
};

/// Hands tasks to idle threads, and tells busy threads when one is wanted.
class TaskQueue {
 public:
  bool wants_work() const { return wanted_.load(std::memory_order_relaxed); }

  void offer(std::shared_ptr<SearchTask> task);

  /// Calls `explore` on tasks until no thread has any work left. While it waits, it calls `check`, which may throw.
  void serve(const std::function<void(SearchTask&)>& explore, const std::function<void()>& check);

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::shared_ptr<SearchTask>> open_;
  int busy_ = 0;
  std::atomic<bool> wanted_{false};
};

}  // namespace orefold::itemsets
