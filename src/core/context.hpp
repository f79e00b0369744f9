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

/// Of this process, or of its allotment if `ranks` has one.
int default_threads(const Ranks* ranks = nullptr);
Index default_memory_limit(const Ranks* ranks = nullptr);

/// A limit of 0 is the default one.
Budget host_budget(Index limit, const Ranks* ranks = nullptr);

/// The resources of one call: its threads, its memory budgets and the caller's progress callback.
class Context {
 public:
  explicit Context(const Config& config) : Context(config, host_budget(config.memory_limit, config.ranks.get())) {}

  /// For rows that already hold memory from `on_host`.
  Context(Config config, const Budget& on_host);

  /// For a thread that does part of another context's call. It shares the budgets that `whole` has by now.
  Context(Config config, const Context& whole) : Context(std::move(config), whole.budgets_.at(host)) {
    budgets_ = whole.budgets_;
  }

  const Config& config() const { return config_; }
  InstructionSet instruction_set() const { return instruction_set_; }
  int threads() const { return pool_.threads(); }
  ThreadPool& pool() { return pool_; }
  Budget& budget(Place place);
  Ranks& ranks() { return config_.ranks ? *config_.ranks : alone_; }

  /// The GPU that plain "cuda" means for rows on the host. Where processes share the GPUs, this starts CUDA.
  Place own_gpu();

  /// As many as are worthwhile, but one at least and no more than the threads.
  int workers_for(Index worthwhile) const;

  /// `ThreadPool::run`, but the caller can cancel between tasks.
  void run(Index count, int workers, const ThreadPool::Task& task);
  void run(Index count, const ThreadPool::Task& task) { run(count, threads(), task); }

  /// Calls `body(first, last)` on ranges that cover [0, count), in parallel if there is enough work.
  /// `work_per_item` is in multiply-adds, roughly. The caller can cancel between ranges.
  void for_ranges(Index count, Index work_per_item, const std::function<void(Index, Index)>& body);

  /// For a new buffer that the threads will fill side by side. They would all fault on one huge page after another, and
  /// the system would clear it for each of them. This gives each page to one thread, and may overwrite any byte.
  void touch_pages(void* memory, Index bytes);

  /// Names what the next passes are for. `stage` must outlive the context.
  void begin_stage(std::string_view stage, int most_passes);
  void count_pass() { ++passes_done_; }

  /// Reports progress if a report is due, which lets the caller cancel. Only the calling thread may use it.
  void poll(double pass_fraction = 0);

  /// Reports even if none is due, since the next chance may be a whole pass away.
  void poll_before_waiting();

  /// For a long task of the pool, on any thread. It lets the caller cancel, and throws if the run has already failed.
  void poll_within_task();

  /// Only the calling thread may use it.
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
  int passes_done_ = 0;
  double pass_fraction_ = 0;
  std::chrono::steady_clock::time_point next_report_;
};

}  // namespace orefold
