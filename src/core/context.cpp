#include "core/context.hpp"

#include <algorithm>
#include <cstdlib>
#include <stdexcept>
#include <utility>

#include "core/gpu.hpp"
#include "core/host_allocator.hpp"
#include "core/message.hpp"
#include "orefold/error.hpp"

namespace orefold {
namespace {

constexpr int max_threads = 4096;

Index safe_share(Index bytes) {
  return bytes / 5 * 4;
}

/// Returns the outermost count in OMP_NUM_THREADS, which joblib also sets for its workers, or 0 if there is none.
int openmp_threads() {
  const char* counts = std::getenv("OMP_NUM_THREADS");
  return counts == nullptr ? 0 : static_cast<int>(std::clamp<long>(std::strtol(counts, nullptr, 10), 0, max_threads));
}

int threads_for(const Config& config) {
  if (config.threads < 0 || config.threads > max_threads) {
    throw InputError(message("threads must be between 1 and ", max_threads, ", not ", config.threads, "."));
  }
  return config.threads > 0 ? config.threads : default_threads(config.ranks.get());
}

}  // namespace

int default_threads(const Ranks* ranks) {
  const bool is_allotted = ranks != nullptr && ranks->allotment();
  const int cpus = is_allotted ? ranks->allotment()->threads : usable_cpus();
  const int limit = openmp_threads();
  // Dask and many clusters set a limit of 1 for every process, to restrain libraries that would not divide the host.
  return limit > (is_allotted ? 1 : 0) ? std::min(cpus, limit) : cpus;
}

Index default_memory_limit(const Ranks* ranks) {
  return safe_share(ranks != nullptr && ranks->allotment() ? ranks->allotment()->memory : usable_memory());
}

Budget host_budget(Index limit, const Ranks* ranks) {
  if (limit < 0) throw InputError(message("memory_limit is negative: ", limit, "."));
  return {host, limit > 0 ? limit : default_memory_limit(ranks)};
}

Context::Context(Config config, const Budget& on_host)
    : config_(std::move(config)),
      instruction_set_(usable_instruction_set()),
      pool_(threads_for(config_)),
      budgets_{{host, on_host}} {
  host_allocator::set_limit(on_host.limit());
}

Budget& Context::budget(Place place) {
  if (const auto found = budgets_.find(place); found != budgets_.end()) return found->second;
  const Index free = gpu::free_memory(place);
  const int users = ranks().allotment().value_or(Allotment{}).gpu_users;
  const Index sharers = users > 1 ? divide_up(users, gpu::count()) : 1;
  const Index limit = config_.memory_limit > 0 ? std::min(config_.memory_limit, free) : safe_share(free) / sharers;
  return budgets_.try_emplace(place, place, limit).first->second;
}

Place Context::own_gpu() {
  const int turn = ranks().allotment().value_or(Allotment{}).gpu_turn;
  return turn > 0 ? turn % gpu::count() : 0;
}

int Context::workers_for(Index worthwhile) const {
  return static_cast<int>(std::clamp<Index>(worthwhile, 1, threads()));
}

void Context::run(Index count, int workers, const ThreadPool::Task& task) {
  pool_.run(count, workers, [&](Index number, int worker) {
    if (worker == 0) poll();
    task(number, worker);
  });
}

void Context::for_ranges(Index count, Index work_per_item, const std::function<void(Index, Index)>& body) {
  constexpr Index work_per_range = Index{1} << 19;
  const Index length = divide_up(work_per_range, std::max<Index>(work_per_item, 1));
  run(divide_up(count, length),
      [&](Index range, int /*worker*/) { body(range * length, std::min(count, (range + 1) * length)); });
}

void Context::touch_pages(void* memory, Index bytes) {
  constexpr Index small_page = 4096;
  if (threads() == 1) return;
  run(bytes / huge_page, [=](Index page, int /*worker*/) {
    std::byte* const first = static_cast<std::byte*>(memory) + page * huge_page;
    for (Index offset = 0; offset < huge_page; offset += small_page) first[offset] = {};
  });
}

void Context::begin_stage(std::string_view stage, int most_passes) {
  stage_ = stage;
  most_passes_ = most_passes;
  passes_done_ = 0;
}

void Context::poll_within_task() {
  // The pool keeps only the first exception, so nobody sees this one.
  if (pool_.has_failed()) throw std::runtime_error("the task is abandoned");
  if (pool_.is_callers_thread()) poll(pass_fraction_);
}

void Context::poll(double pass_fraction) {
  pass_fraction_ = pass_fraction;
  if (!config_.on_progress || std::chrono::steady_clock::now() < next_report_) return;
  config_.on_progress({stage_, std::min<double>(passes_done_ + pass_fraction, most_passes_), most_passes_});
  next_report_ = std::chrono::steady_clock::now() + std::chrono::milliseconds(50);
}

void Context::poll_before_waiting() {
  next_report_ = {};
  poll();
}

}  // namespace orefold
