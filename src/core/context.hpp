#pragma once

#include <chrono>
#include <map>
#include <string_view>
#include <utility>

#include "core/machine.hpp"
#include "core/memory.hpp"
#include "core/ranks.hpp"
#include "core/thread_pool.hpp"
#include "orefold/config.hpp"

namespace orefold {

using detail::Ranks;

/// Returns the default for this process, or for its allotment if `ranks` has one.
int default_threads(const Ranks* ranks = nullptr);
Index default_memory_limit(const Ranks* ranks = nullptr);

/// Makes a budget for host memory. A limit of 0 means the default limit.
Budget host_budget(Index limit, const Ranks* ranks = nullptr);

/// The resources of one call: its threads, its memory budgets and the caller's progress callback.
class Context {
 public:
  explicit Context(const Config& config) : Context(config, host_budget(config.memory_limit, config.ranks.get())) {}

  /// Uses an existing host budget, for rows that already hold memory from it.
  Context(Config config, const Budget& on_host);

  /// Makes the context of a thread that does part of another context's call. It shares the budgets that `whole` has by
  /// now.
  Context(Config config, const Context& whole) : Context(std::move(config), whole.budgets_.at(host)) {
    budgets_ = whole.budgets_;
  }

  const Config& config() const { return config_; }
  InstructionSet instruction_set() const { return instruction_set_; }
  int threads() const { return pool_.threads(); }
  ThreadPool& pool() { return pool_; }
  Budget& budget(Place place);
  Ranks& ranks() { return config_.ranks ? *config_.ranks : alone_; }

  /// Returns the GPU that plain "cuda" means for rows on the host. Where processes share the GPUs, this starts CUDA.
  Place own_gpu();

  /// Clamps a number of workers to between one and the number of threads.
  int workers_for(Index worthwhile) const;

  /// Works as `ThreadPool::run` does, but the caller can cancel between tasks.
  void run(Index count, int workers, const ThreadPool::Task& task);
  void run(Index count, const ThreadPool::Task& task) { run(count, threads(), task); }

  /// Calls `body(first, last)` on ranges that cover [0, count), in parallel if there is enough work.
  /// `work_per_item` is in multiply-adds, roughly. The caller can cancel between ranges.
  void for_ranges(Index count, Index work_per_item, const std::function<void(Index, Index)>& body);

  /// Faults in the pages of a new buffer that the threads will fill side by side. Otherwise they would all fault on one
  /// huge page after another, and the system would clear it for each of them. This gives each page to one thread, and
  /// may overwrite any byte.
  void touch_pages(void* memory, Index bytes);

  /// Names what the next passes are for. `stage` must outlive the context.
  void begin_stage(std::string_view stage, int most_passes);
  void count_pass() { ++passes_done_; }  ///< Any thread may call it.

  /// Reports progress if a report is due, which lets the caller cancel. Only the calling thread may use it.
  void poll(double pass_fraction = 0);

  /// Reports progress even if no report is due, since the next chance may be a whole pass away.
  void poll_before_waiting();

  /// Lets the caller cancel during a long task of the pool, and throws if the run has already failed. Any thread may
  /// call it.
  void poll_within_task();

  /// Passes a plan to the caller's callback. Only the calling thread may use it.
  void report(const Plan& plan) const {
    if (config_.on_plan) config_.on_plan(plan);
  }

 private:
  Config config_;
  Ranks alone_;
  InstructionSet instruction_set_;
  ThreadPool pool_;
  std::map<Place, Budget> budgets_;
  std::string_view stage_;
  int most_passes_ = 1;
  std::atomic<int> passes_done_ = 0;
  double pass_fraction_ = 0;
  std::chrono::steady_clock::time_point next_report_;
};

}  // namespace orefold
