#include "mining/itemsets/job.hpp"

#include "reduce/planner.hpp"

namespace orefold::itemsets {

Index MiningJob::counts_per_pass(Index size, Index side_bytes, double updates) const {
  constexpr double nanoseconds_per_entry = 4;
  const bool on_gpu = place != host;
  const GroupSpec spec{
      .name = {}, .size = size, .lock_free = true, .asked = on_gpu ? Technique::atomic : context().config().technique};
  const Index fitting = elements_per_pass(spec, {context().threads(), cache_sizes(), data.reduction_memory()},
                                          {side_bytes, updates, nanoseconds_per_entry * static_cast<double>(entries)});
  return data.global_min(fitting);
}

}  // namespace orefold::itemsets
