#pragma once

#include "core/cuda.cuh"
#include "data/encoding.hpp"

namespace orefold::gpu {

/// `orefold::encode_rows` for a matrix on the GPU.
void encode_rows(Budget& budget, const Matrix& rows, const Encoding& encoding, void* out);

}  // namespace orefold::gpu
