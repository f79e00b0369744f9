#pragma once

#include <map>

#include "mining/ensemble/growing_tree.hpp"

namespace orefold::ensemble {

/// Names a node whose rows are counted, and any sibling whose histogram then follows by subtraction.
struct HistogramJob {
  std::int32_t counted;
  std::int32_t sibling = -1;
};

/// Returns the jobs for the children of some nodes. A parent's kept histogram moves to its larger child, from which the
/// smaller one's is to be taken.
template <class Histogram>
std::vector<HistogramJob> histogram_jobs(const GrowingTree& tree, std::span<const std::int32_t> parents,
                                         std::map<std::int32_t, Histogram>& kept) {
  std::vector<HistogramJob> jobs;
  for (const std::int32_t parent : parents) {
    const auto [smaller, larger] = tree.smaller_and_larger(parent);
    auto histogram = kept.extract(parent);
    if (histogram && tree.may_split(larger)) {
      kept[larger] = std::move(histogram.mapped());
      jobs.push_back({smaller, larger});
      continue;
    }
    for (const std::int32_t child : {smaller, larger}) {
      if (tree.may_split(child)) jobs.push_back({child});
    }
  }
  return jobs;
}

}  // namespace orefold::ensemble
