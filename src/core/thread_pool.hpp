#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "core/shared.hpp"

namespace orefold {

/// A pool of threads that take numbered tasks from one counter.
///
/// A pool belongs to one call and starts its threads on first need. No thread or lock outlives the call, so a
/// forked child inherits nothing that it could wait for, and concurrent calls share nothing.
class ThreadPool {
 public:
  using Task = std::function<void(Index task, int worker)>;

  explicit ThreadPool(int threads) : threads_(threads) {}
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool() { stop_threads(); }

  int threads() const { return threads_; }

  /// Runs tasks 0 to count - 1, with the caller as worker 0. After a task throws, no more start, and the first
  /// exception is rethrown here once the others have returned. A task must not call `run`.
  void run(Index count, const Task& task) { run(count, threads_, task); }

  /// Runs the tasks on workers 0 to `workers` - 1 alone.
  void run(Index count, int workers, const Task& task);

  /// Runs the tasks with every worker on a thread of its own, while the caller runs `meanwhile`. After that it calls
  /// `while_waiting` until the tasks are done. An exception from either stops them, as a task's would.
  void run_beside(Index count, int workers, const Task& task, const std::function<void()>& meanwhile,
                  const std::function<void()>& while_waiting);

  /// Tells a task whether its own run has failed.
  bool has_failed() const { return has_failed_; }
  bool is_callers_thread() const { return std::this_thread::get_id() == caller_; }

  /// Ends the threads. They start again when they are needed.
  void stop_threads();

 private:
  struct Job;

  Job job_of(Index count, int workers, int first_thread, const Task& task);
  void start_helpers(Index wanted);
  void helper_loop(int thread, std::uint64_t seen);
  void wake_helpers();
  void wait_for_job(const Job& job);

  int threads_;
  std::vector<std::thread> helpers_;
  std::atomic<Job*> job_{nullptr};
  std::thread::id caller_ = std::this_thread::get_id();
  std::atomic<bool> has_failed_{false};
  std::atomic<int> active_helpers_{0};  // Counts the helpers that may be using *job_.
  std::atomic<std::uint64_t> generation_{0};
  std::atomic<bool> stopping_{false};
  // While it is set, an idle helper sleeps at once and leaves the core to the caller.
  std::atomic<bool> caller_is_busy_{false};
  std::mutex sleep_mutex_;
  std::condition_variable wake_;
};

}  // namespace orefold
