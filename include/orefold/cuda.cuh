#pragma once

// Include this in place of orefold/reduce.hpp, and `reduce` can run on a GPU. Every function that the file gives to
// `reduce`, and the `update` and `merge` of its operations, must then be marked OREFOLD_HOST_DEVICE.
// To any other compiler than nvcc this is orefold/reduce.hpp, so one source serves both.

#include "orefold/reduce.hpp"

#ifdef __CUDACC__
#include "orefold/detail/cuda_loop.cuh"
#endif
