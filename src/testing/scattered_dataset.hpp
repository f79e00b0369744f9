#pragma once

#include <cstdint>
#include <memory>

#include "data/table_source.hpp"
#include "engine/shard.hpp"

namespace orefold::testing {

/// Simulates a cluster in one process, at its least convenient. The rows are split into uneven shards, some of 0, 1 and
/// 30 rows. Passes and results travel as bytes, and shards answer in any order. At random, caches vanish, and row state
/// spills or is lost. If the device is a GPU and the rows are on the host, some shards stay on the CPU. Every algorithm
/// must give the same result on it. The source's rows must outlive the dataset.
std::unique_ptr<Dataset> scatter(Context& context, Source& source, const Workload& workload, std::uint64_t seed);

inline std::unique_ptr<Dataset> scatter(Context& context, const Table& table, const Workload& workload,
                                        std::uint64_t seed) {
  TableSource source(table);
  return scatter(context, source, workload, seed);
}

}  // namespace orefold::testing
