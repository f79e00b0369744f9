#pragma once

#include "core/cuda.cuh"
#include "reduce/top_rows.hpp"

namespace orefold::gpu {

/// Offers rows `first_row` onwards, with `keys` on the GPU, to `top`. Only a few keys travel to the host.
void add_rows(Budget& budget, TopRows& top, const double* keys, Index count, Index first_row);

}  // namespace orefold::gpu
