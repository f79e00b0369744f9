#pragma once

// How the threads of a depth-first search share it. A thread gives up a node when another has nothing to do.

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <variant>
#include <vector>

#include "mining/itemsets/nodes.hpp"

namespace orefold::itemsets {

/// A node that owns its memory, and whose branches any thread may take.
struct Fork {
  Fork(Path to_here, std::variant<BitmapNode, ListNode> owned)
      : path(std::move(to_here)),
        node(std::move(owned)),
        left(std::visit([](const auto& any) { return any.branches; }, node)) {}

  Path path;
  std::variant<BitmapNode, ListNode> node;
  std::atomic<Index> left;  ///< The last branch goes first, as it has the most items to add.
};

class Forks {
 public:
  bool are_wanted() const { return wanted_.load(std::memory_order_relaxed); }

  void offer(std::shared_ptr<Fork> fork);

  /// Calls `explore` on forks until no thread has any work left. While it waits, it calls `check`, which may throw.
  void serve(const std::function<void(Fork&)>& explore, const std::function<void()>& check);

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::shared_ptr<Fork>> open_;
  int busy_ = 0;
  std::atomic<bool> wanted_{false};
};

}  // namespace orefold::itemsets
