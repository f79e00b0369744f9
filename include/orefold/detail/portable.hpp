#pragma once

#include <cstdint>

/// Marks a function that may run on a GPU. Without nvcc it is empty.
#ifdef __CUDACC__
#define OREFOLD_HOST_DEVICE __host__ __device__
#else
#define OREFOLD_HOST_DEVICE
#endif

// Marks arithmetic that every back end shares. It is always inlined, so the linker never sees a copy that was
// compiled for an instruction set which the running CPU lacks.
#ifdef __CUDACC__
#define OREFOLD_SHARED __host__ __device__ __forceinline__
#else
#define OREFOLD_SHARED [[gnu::always_inline]] inline
#endif

namespace orefold {

using Index = std::int64_t;

namespace detail {

OREFOLD_SHARED constexpr Index divide_up(Index value, Index unit) {
  return (value + unit - 1) / unit;
}

OREFOLD_SHARED constexpr Index round_up(Index value, Index unit) {
  return divide_up(value, unit) * unit;
}

template <class To, class From>
OREFOLD_SHARED To bits_as(From value) {
  static_assert(sizeof(To) == sizeof(From));
  To result;
  __builtin_memcpy(static_cast<void*>(&result), &value, sizeof result);
  return result;
}

}  // namespace detail
}  // namespace orefold
