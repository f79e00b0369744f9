#include "reduce/planner.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/message.hpp"

namespace orefold {
namespace {

using enum Technique;

// These costs are in nanoseconds on each thread, fitted to the `counts` benchmark on 16 cores.
constexpr double update_in_core_cache = 1;
constexpr double update_in_shared_cache = 6;
constexpr double update_in_memory = 24;
constexpr double shared_update = 15;
constexpr double shared_hot_update = 37;
constexpr double copying_a_byte = 0.55;  // This covers allocating, clearing, merging and freeing it.

/// A virtual machine reports the cache of its whole host, of which it gets a part.
constexpr double most_shared_cache_per_thread = 8 << 20;

/// A table of hot elements costs more than it saves unless, on average, this many other threads are at one.
constexpr double least_contending_threads = 0.5;

std::string readable(Index bytes) {
  return readable_bytes(static_cast<double>(bytes));
}

Plan plan_of(const GroupSpec& spec, const Resources& resources, Technique technique, std::string reason) {
  const int copies = technique == replication ? resources.threads : 1;
  return {.group = spec.name,
          .technique = technique,
          .copies = copies,
          .bytes = copies * spec.bytes(technique),
          .reason = std::move(reason)};
}

/// Copies only buy speed, so they leave as much again for everything else.
bool copies_fit(const GroupSpec& spec, const Resources& resources) {
  return spec.bytes(replication) <= resources.memory / 2 / resources.threads;
}

/// Returns whether clearing and merging a copy takes less time than sampling would.
bool is_small(const GroupSpec& spec, const Resources& resources) {
  return spec.bytes(replication) <= resources.caches.per_core / 2;
}

bool copies_pay(const GroupSpec& spec, const Resources& resources, const UpdateEstimate& expected) {
  const auto bytes = static_cast<double>(spec.bytes(replication));
  // Updates keep to a line or two of a long state.
  const auto touched = static_cast<double>(spec.size * std::min(spec.state_bytes, 2 * detail::line_bytes));
  const double shared_cache =
      std::min(static_cast<double>(resources.caches.shared) / resources.threads, most_shared_cache_per_thread);
  const double in_core = std::min(1.0, static_cast<double>(resources.caches.per_core) / touched);
  const double in_shared = std::min(1 - in_core, shared_cache / touched);
  const double cold_update = in_core * update_in_core_cache + in_shared * update_in_shared_cache +
                             (1 - in_core - in_shared) * update_in_memory;
  const double saving = expected.hot_share * (shared_hot_update - update_in_core_cache) +
                        (1 - expected.hot_share) * (shared_update - cold_update);
  const double setup = bytes * copying_a_byte * (1 - 1.0 / resources.threads);
  return expected.updates / resources.threads * saving > setup;
}

/// Returns the fastest plan with one shared copy that fits.
Plan plan_one_copy(const GroupSpec& spec, const Resources& resources, const std::string& why) {
  const auto fits = [&](Technique technique) { return spec.bytes(technique) <= resources.memory / 2; };
  const auto chosen = [&](Technique technique, const char* because) {
    return plan_of(spec, resources, technique, message(why, " ", because));
  };
  if (spec.lock_free) return chosen(atomic, "An update needs no lock.");
  if (spec.layout(cache_sensitive_locking).bytes(spec.size) < spec.layout(optimized_locking).bytes(spec.size)) {
    if (fits(cache_sensitive_locking)) return chosen(cache_sensitive_locking, "Several elements fit beside a lock.");
  } else if (fits(optimized_locking)) {
    return chosen(optimized_locking, "A lock beside its element arrives with it.");
  }
  return chosen(fixed_locking, "There is no room for locks among the elements.");
}

Plan plan_as_asked(const GroupSpec& spec, const Resources& resources) {
  if (spec.asked != atomic || spec.lock_free) {
    return plan_of(spec, resources, spec.asked, "It was asked for.");
  }
  return plan_of(spec, resources, optimized_locking,
                 "Atomics were asked for, but no instruction can change such an element at once.");
}

/// Leaves out most elements that occur less often, by counting hashes. The other threads wait while the rest are
/// sorted.
std::vector<Index> maybe_frequent(std::span<const Index> elements, Index least_hits) {
  constexpr int hash_bits = 14;
  const auto hash = [](Index element) {
    return (static_cast<std::uint64_t>(element) * 0x9E3779B97F4A7C15U) >> (64 - hash_bits);
  };
  std::vector<std::int32_t> hits(std::size_t{1} << hash_bits);
  for (const Index element : elements) ++hits[hash(element)];
  std::vector<Index> kept;
  for (const Index element : elements) {
    if (hits[hash(element)] >= least_hits) kept.push_back(element);
  }
  return kept;
}

}  // namespace

UpdateEstimate UpdateEstimate::estimate(std::span<const Index> elements, double sampled_share_of_rows) {
  if (elements.empty()) return {};
  const auto sampled = static_cast<double>(elements.size());
  // A hot element is one that a thread's table would hold on to. Chance seldom gives a rare one three hits.
  const auto least_hits = std::max<std::ptrdiff_t>(3, std::ssize(elements) / 2048);
  std::vector<Index> frequent = maybe_frequent(elements, least_hits);
  std::ranges::sort(frequent);
  double hot = 0;
  for (auto first = frequent.begin(); first != frequent.end();) {
    const auto last = std::find_if(first, frequent.end(), [&](Index element) { return element != *first; });
    if (last - first >= least_hits) hot += static_cast<double>(last - first);
    first = last;
  }
  return {sampled / sampled_share_of_rows, hot / sampled};
}

bool outgrows_core(const GroupSpec& spec, const CacheSizes& caches) {
  return spec.bytes(replication) > 4 * caches.per_core;
}

bool needs_update_estimate(const GroupSpec& spec, const Resources& resources) {
  if (spec.asked != automatic || resources.threads == 1) return false;
  return !(is_small(spec, resources) && copies_fit(spec, resources));
}

Plan plan_on_cpu(const GroupSpec& spec, const Resources& resources, const std::optional<UpdateEstimate>& expected) {
  if (spec.asked != automatic) return plan_as_asked(spec, resources);
  const auto replicated = [&](std::string reason) { return plan_of(spec, resources, replication, std::move(reason)); };
  if (resources.threads == 1) return replicated("One thread has nothing to share.");

  std::string why;
  if (!copies_fit(spec, resources)) {
    why = message(resources.threads, " copies of ", readable(spec.bytes(replication)), " would take over half of the ",
                  readable(resources.memory), " left in the memory limit.");
  } else if (is_small(spec, resources)) {
    return replicated("A copy stays in a core's cache.");
  } else if (!expected) {
    return replicated("The copies fit in memory.");
  } else {
    const std::string updates = message("About ", std::llround(expected->updates), " updates, ",
                                        std::lround(100 * expected->hot_share), "% of them to hot elements,");
    if (copies_pay(spec, resources, *expected)) return replicated(updates + " repay clearing and merging copies.");
    why = message(updates, " would not repay clearing and merging ", resources.threads, " copies.");
  }
  Plan plan = plan_one_copy(spec, resources, why);
  plan.keeps_hot_elements = expected && expected->hot_share * (resources.threads - 1) >= least_contending_threads;
  return plan;
}

Index elements_per_pass(const GroupSpec& spec, const Resources& resources, const PassCosts& costs) {
  const auto size = static_cast<double>(std::max<Index>(spec.size, 1));
  // This is less than the half that copies may take, as a pass sets some memory aside before it plans.
  const double memory = 0.4 * static_cast<double>(resources.memory);
  const auto fitting = [&](Technique technique) {
    const auto states = static_cast<double>(plan_of(spec, resources, technique, {}).bytes);
    return std::clamp(size * memory / (states + size * static_cast<double>(costs.side_bytes)), 1.0, size);
  };
  if (spec.asked != automatic) return static_cast<Index>(fitting(spec.asked));
  const double copied = fitting(replication);
  const double shared = fitting(plan_one_copy(spec, resources, {}).technique);
  const double more_passes = std::ceil(size / copied) - std::ceil(size / shared);
  const double copying = (resources.threads - 1) * static_cast<double>(spec.state_bytes) * copying_a_byte;
  const double saving = costs.updates * (shared_update - update_in_shared_cache) - copying;
  return static_cast<Index>(saving * size > more_passes * costs.pass_nanoseconds ? copied : shared);
}

Index bytes_on_gpu(const GroupSpec& spec) {
  const Index locks = spec.lock_free ? 0 : spec.size;
  return round_up(round_up(spec.size * spec.state_bytes, 4) + 4 * locks, std::max<Index>(spec.alignment, 4));
}

Plan plan_on_gpu(const GroupSpec& spec, Index shared_bytes, int most_copies) {
  const Index bytes = bytes_on_gpu(spec);

  Plan plan{spec.name, spec.lock_free ? atomic : full_locking, true, 1, false, bytes, {}};
  if (spec.asked == atomic && spec.lock_free) {
    plan.reason = "It was asked for.";
  } else if (bytes > shared_bytes) {
    plan.reason = message("It exceeds the ", readable(shared_bytes), " of shared memory left for it, so it is updated",
                          " in global memory.");
  } else {
    // More copies mean fewer collisions, until they leave room for too few thread blocks.
    constexpr Index roomy_bytes = Index{16} << 10;
    const Index copies = std::min(shared_bytes, roomy_bytes) / std::max<Index>(bytes, 1);
    plan.technique = replication;
    plan.copies = static_cast<int>(std::clamp<Index>(copies, 1, most_copies));
    plan.reason = "It fits in each thread block's shared memory.";
  }
  return plan;
}

}  // namespace orefold
