#pragma once

#include <cstddef>
#include <new>

namespace orefold {

/// An allocator that starts a container on a cache line, so that no SIMD vector of its elements straddles two.
template <class T>
struct LineAllocator {
  using value_type = T;

  /// An aligned allocation takes several times as long, which a few vectors do not repay.
  static bool is_aligned(std::size_t count) { return count * sizeof(T) > 256; }
  static constexpr std::align_val_t line{64};

  LineAllocator() = default;
  template <class Other>
  explicit LineAllocator(const LineAllocator<Other>& /*other*/) {}

  T* allocate(std::size_t count) {
    return static_cast<T*>(is_aligned(count) ? ::operator new(count * sizeof(T), line)
                                             : ::operator new(count * sizeof(T)));
  }
  void deallocate(T* memory, std::size_t count) {
    is_aligned(count) ? ::operator delete(memory, line) : ::operator delete(memory);
  }
  bool operator==(const LineAllocator&) const = default;
};

}  // namespace orefold
