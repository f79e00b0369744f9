#pragma once

#include <algorithm>
#include <memory>

#include "mining/kmeans/passes.hpp"

namespace orefold::kmeans {

/// A shard's cache during seeding: each row's nearest candidate so far, and its squared distance.
/// Each round appends candidates, so only the new ones need a search.
struct SeedingCache {
  Centres candidates;
  Buffer nearest;
  Buffer distances;

  /// Takes the shard's cache if `all` extends its candidates, or else makes an empty one. Returns null if there are no
  /// candidates, or no room.
  static std::shared_ptr<SeedingCache> resume_or_start(Shard& shard, const Centres& all) {
    auto cache = shard.take_cache<SeedingCache>();
    if (all.count() == 0) return nullptr;
    if (cache && all.start_with(cache->candidates)) return cache;
    cache = std::make_shared<SeedingCache>();
    cache->nearest = shard.budget().allocate_if_spare(shard.rows() * Index{sizeof(Label)});
    cache->distances = shard.budget().allocate_if_spare(shard.rows() * Index{sizeof(double)});
    return cache->nearest && cache->distances ? cache : nullptr;
  }

  static void keep(Shard& shard, const std::shared_ptr<SeedingCache>& cache, const Centres& all) {
    if (!cache) return;
    cache->candidates = all;
    shard.keep_cache(cache);
  }
};

}  // namespace orefold::kmeans
