#pragma once

#include <atomic>
#include <numeric>
#include <thread>
#include <vector>

#include "core/context.hpp"

namespace orefold {

/// A prefix sum over the tasks of one `Context::run`, while they run. Tasks start in their order, so none waits for
/// one that has not started.
class RunningTotal {
 public:
  RunningTotal(Context& context, Index tasks) : context_(context), terms_(tasks), cursors_(context.threads()) {
    for (std::atomic<Index>& term : terms_) term.store(unknown, std::memory_order_relaxed);
  }

  /// Each task calls this once, with a term that is not negative. It waits until all earlier tasks have, and returns
  /// the sum of theirs. A task never waits for another's wait, so a thread that loses its core here holds up nobody.
  Index add(Index task, int worker, Index term) {
    terms_[task] = term;
    Cursor& cursor = cursors_[worker];
    for (; cursor.next < task; ++cursor.next) {
      while (terms_[cursor.next] == unknown) {
        context_.poll_within_task();
        std::this_thread::yield();
      }
      cursor.sum += terms_[cursor.next];
    }
    return cursor.sum;
  }

  /// Returns the sum of all terms. Call it after the run.
  Index all() const { return std::accumulate(terms_.begin(), terms_.end(), Index{0}); }

 private:
  static constexpr Index unknown = -1;

  /// One worker's progress through the terms.
  struct alignas(64) Cursor {
    Index next = 0;
    Index sum = 0;
  };

  Context& context_;
  std::vector<std::atomic<Index>> terms_;
  std::vector<Cursor> cursors_;
};

}  // namespace orefold
