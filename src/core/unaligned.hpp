#pragma once

#include "core/shared.hpp"
#include "orefold/matrix.hpp"

namespace orefold {

/// Reads one element of an array. On the host it need not be aligned, since Arrow does not promise that.
template <class T>
OREFOLD_SHARED T value_at(const void* array, Index position) {
#ifdef __CUDA_ARCH__
  return static_cast<const T*>(array)[position];
#else
  T value;
  __builtin_memcpy(&value, static_cast<const char*>(array) + position * Index{sizeof value}, sizeof value);
  return value;
#endif
}

}  // namespace orefold
