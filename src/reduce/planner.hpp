#pragma once

// Chooses how a group is shared. It is plain arithmetic on values, so that tests can ask it about any machine.

#include <optional>
#include <span>
#include <string>

#include "core/machine.hpp"
#include "orefold/detail/layout.hpp"

namespace orefold {

/// A description of a group, with all that the planner needs to know.
struct GroupSpec {
  std::string name;
  Index size = 0;
  Index state_bytes = 8;
  Index alignment = 8;
  bool lock_free = false;
  Index heap_bytes = 0;  ///< Each element owns this much besides its state, once it is in use.
  Technique asked = Technique::automatic;

  detail::Layout layout(Technique technique) const { return {technique, state_bytes, alignment}; }

  /// Returns the size of one copy with its locks.
  Index bytes(Technique technique) const { return layout(technique).bytes(size) + size * heap_bytes; }

  /// Returns the least memory that the group can work in.
  Index least_bytes() const { return bytes(asked == Technique::automatic ? Technique::fixed_locking : asked); }
};

/// The updates that a pass is expected to make to a group.
struct UpdateEstimate {
  double updates = 0;
  double hot_share = 0;  ///< This share of them goes to a few frequent elements.

  /// Estimates them from the elements that a sample of the rows updated.
  static UpdateEstimate estimate(std::span<const Index> elements, double sampled_share_of_rows);
};

/// The threads, caches and memory that a plan for the CPU may use.
struct Resources {
  int threads = 1;
  CacheSizes caches;
  Index memory = 0;
};

/// Returns whether even a thread's own copy is better updated in batches, whose cache lines are fetched ahead.
bool outgrows_core(const GroupSpec& spec, const CacheSizes& caches);

/// Returns whether the plan for the CPU depends on an estimate of the updates.
bool needs_update_estimate(const GroupSpec& spec, const Resources& resources);

/// Chooses a technique for the CPU. The plan may exceed the memory, if its technique was asked for or none fits.
Plan plan_on_cpu(const GroupSpec& spec, const Resources& resources, const std::optional<UpdateEstimate>& expected = {});

/// The costs of dividing a group's elements among several passes.
struct PassCosts {
  Index side_bytes = 0;         ///< A pass holds this much for each element, besides its state.
  double updates = 0;           ///< Each element is expected to get this many.
  double pass_nanoseconds = 0;  ///< One more pass would cost this much, on all threads together.
};

/// Returns how many of the elements a pass should take. More passes can be the price of copies, which make updates
/// cheaper.
Index elements_per_pass(const GroupSpec& spec, const Resources& resources, const PassCosts& costs);

/// Returns the size of one copy on a GPU, with a lock for each element if it needs them.
Index bytes_on_gpu(const GroupSpec& spec);

/// Chooses between up to `most_copies` in the `shared_bytes` of each thread block, and global memory.
Plan plan_on_gpu(const GroupSpec& spec, Index shared_bytes, int most_copies);

}  // namespace orefold
