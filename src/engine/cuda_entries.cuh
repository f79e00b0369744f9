#pragma once

#include <algorithm>

#include "core/cuda.cuh"
#include "data/sparse_source.hpp"
#include "engine/shard.hpp"

namespace orefold::gpu {

/// Some consecutive sparse rows on a GPU.
struct DeviceEntries {
  const Index* starts;  ///< The offsets count from the start of the whole matrix.
  const std::int32_t* columns;
  const double* values;

  __device__ Index first(Index row) const { return starts[row] - starts[0]; }
  __device__ Index count(Index row) const { return starts[row + 1] - starts[row]; }
};

/// Sends the entries of a block's rows in parts that fit, and calls `use(part, entries)` for each. A part is a block.
template <class Use>
void for_entries(Shard& shard, const Block& block, Index output_bytes, const Use& use) {
  const SparseEntries& entries = shard.attached().entries;
  const Index* starts = entries.starts + block.offset;
  Budget& budget = shard.budget();
  const Index affordable = std::min(budget.available(), shard.context().budget(host).available()) / 64;
  const Index most = std::min(affordable, Index{1} << 22);
  for (Index first = 0; first < block.rows;) {
    const Index* end = std::upper_bound(starts + first, starts + block.rows + 1, starts[first] + most);
    const Index rows = std::clamp<Index>(end - starts - 1 - first, 1, std::max<Index>(most, 1));
    const std::vector<double> numbers = values_of(entries, block.offset + first, rows);
    const Buffer values = to_device(budget, numbers, "sparse rows");
    const Buffer columns = to_device(budget, std::span(entries.columns + starts[first], numbers.size()), "sparse rows");
    const Buffer offsets = to_device(budget, std::span(starts + first, rows + 1), "sparse rows");
    use(block.part(first, rows, output_bytes),
        DeviceEntries{offsets.data<Index>(), columns.data<std::int32_t>(), values.data<double>()});
    first += rows;
  }
}

}  // namespace orefold::gpu
