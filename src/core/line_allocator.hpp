#pragma once

#include <cstddef>
#include <new>

#include "core/host_allocator.hpp"

namespace orefold {

/// An allocator that starts a container on a cache line, so that no SIMD vector of its elements straddles two.
template <class T>
struct LineAllocator {
  using value_type = T;

  /// Aligning takes another cache line, which a few vectors do not repay.
  static bool is_aligned(std::size_t count) { return count * sizeof(T) > 256; }

  LineAllocator() = default;
  template <class Other>
  explicit LineAllocator(const LineAllocator<Other>& /*other*/) {}

  T* allocate(std::size_t count) {
    if (!is_aligned(count)) return static_cast<T*>(::operator new(count * sizeof(T)));
    if (void* block = host_allocator::allocate(static_cast<Index>(count * sizeof(T)))) return static_cast<T*>(block);
    throw std::bad_alloc();
  }
  void deallocate(T* memory, std::size_t count) {
    is_aligned(count) ? host_allocator::release(memory) : ::operator delete(memory);
  }
  bool operator==(const LineAllocator&) const = default;
};

}  // namespace orefold
