#pragma once

// Without a CUDA compiler, each folder's no_cuda.cpp is linked in place of its CUDA files.

#include "orefold/error.hpp"

namespace orefold {

[[noreturn]] inline void no_gpu_code() {
  throw DeviceError("This build of Orefold has no GPU support. Install it again with nvcc on the PATH.");
}

}  // namespace orefold
