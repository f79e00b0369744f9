#pragma once

#include <algorithm>
#include <utility>

#include "core/memory.hpp"

namespace orefold {

/// An array of plain values on the host that counts against a budget. New values are uninitialised.
template <class T>
class HostArray {
 public:
  HostArray() = default;
  HostArray(Budget& budget, Index size, std::string_view purpose)
      : memory_(budget.allocate(size * Index{sizeof(T)}, purpose)), size_(size), capacity_(size) {}

  HostArray(HostArray&& other) noexcept { swap(other); }
  HostArray& operator=(HostArray other) noexcept {
    swap(other);
    return *this;
  }

  T* data() const { return memory_.data<T>(); }
  Index size() const { return size_; }
  T* begin() const { return data(); }
  T* end() const { return data() + size_; }
  T& operator[](Index position) const { return data()[position]; }

  /// Changes the size, and keeps the values that remain.
  void resize(Budget& budget, Index size, std::string_view purpose) {
    if (size > capacity_) {
      HostArray larger(budget, std::max(size, capacity_ + capacity_ / 2), purpose);
      std::copy(begin(), end(), larger.begin());
      swap(larger);
    }
    size_ = size;
  }

  /// Resizes scratch space, whose values may be lost, and returns it.
  T* reuse(Budget& budget, Index size, std::string_view purpose) {
    if (size > capacity_) {
      const Index capacity = std::max(size, capacity_ + capacity_ / 2);
      *this = {};
      *this = HostArray(budget, capacity, purpose);
    }
    size_ = size;
    return data();
  }

 private:
  void swap(HostArray& other) noexcept {
    std::swap(memory_, other.memory_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
  }

  Buffer memory_;
  Index size_ = 0;
  Index capacity_ = 0;
};

}  // namespace orefold
