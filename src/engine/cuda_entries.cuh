#pragma once

#include <functional>

#include "core/cuda.cuh"
#include "data/entry_arrays.hpp"
#include "engine/shard.hpp"

namespace orefold::gpu {

/// Sends the entries of a shard's sparse or ragged rows to its GPU, and calls `use` on pieces that cover the given
/// rows. The entries stay there as a cache if they fit, and otherwise every pass sends them again.
void for_entries(Shard& shard, const EntryArrays& arrays, Index first_row, Index rows,
                 const EntryArrays::UsePiece& use);

}  // namespace orefold::gpu
