#pragma once

#include <algorithm>
#include <memory>

#include "mining/kmeans/passes.hpp"

namespace orefold::kmeans {

/// A shard's cache during seeding: each row's nearest candidate so far, and its squared distance.
/// Each round appends candidates, so only the new ones need a search.
struct Coverage {
  Points candidates;
  Buffer nearest;
  Buffer distances;

  /// Takes the shard's coverage if `all` extends its candidates, or else makes an empty one.
  /// Null if there are no candidates, or no room.
  static std::shared_ptr<Coverage> resume_or_start(Shard& shard, const Points& all) {
    auto coverage = shard.take_cache<Coverage>();
    if (all.count() == 0) return nullptr;
    if (coverage && coverage->candidates.count() <= all.count()) {
      const auto& known = coverage->candidates.values;
      if (std::equal(known.begin(), known.end(), all.values.begin())) return coverage;
    }
    coverage = std::make_shared<Coverage>();
    coverage->nearest = shard.budget().allocate_if_spare(shard.rows() * Index{sizeof(Label)});
    coverage->distances = shard.budget().allocate_if_spare(shard.rows() * Index{sizeof(double)});
    return coverage->nearest && coverage->distances ? coverage : nullptr;
  }

  static void keep(Shard& shard, const std::shared_ptr<Coverage>& coverage, const Points& all) {
    if (!coverage) return;
    coverage->candidates = all;
    shard.keep_cache(coverage);
  }

  /// The candidates of `all` from number `known` on.
  static Assignment added(const Assignment& all, Index known) {
    const auto& [columns, values] = all.centres.points();
    return {Points{columns, {values.begin() + known * columns, values.end()}}, all.extent};
  }
};

}  // namespace orefold::kmeans
