#pragma once

// Declares what the kernel of a compiled function is launched with.

#include "jit/interface.hpp"
#include "jit/operations.hpp"
#include "orefold/cuda.cuh"

namespace orefold::jit {

inline constexpr auto kernel_name = "orefold_row_kernel";

/// The function's arguments, by value.
struct KernelArguments {
  int count;
  ArgumentKind kinds[max_arguments];
  detail::DeviceBinding bindings[max_arguments];
  Index shapes[max_dimensions];
};

/// The failure at the earliest row so far, with the lock for its report.
struct SharedFailure {
  Failure earliest;
  int lock = 0;
};

}  // namespace orefold::jit
