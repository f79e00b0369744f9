#pragma once

#include "core/cuda.cuh"
#include "data/encoding.hpp"

namespace orefold::gpu {

// These are the functions of encoding.hpp, for memory on the GPU.

void encode_rows(Budget& budget, const Matrix& rows, const Encoding& encoding, void* out);
void mark_dropped(const Matrix& rows, const double* weights, std::uint8_t* dropped, double* new_weights);
void blank_dropped(const std::uint8_t* dropped, Index rows, Index row_bytes, std::byte* output);

}  // namespace orefold::gpu
