#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "core/shared.hpp"
#include "orefold/matrix.hpp"

namespace orefold {

/// Buffers of this size or more start on a huge page.
constexpr Index huge_page = Index{2} << 20;

/// A number of bytes that count against a budget for as long as this object lives.
class Reservation {
 public:
  Reservation() = default;
  Reservation(Reservation&& other) noexcept : used_(std::move(other.used_)), bytes_(std::exchange(other.bytes_, 0)) {}
  Reservation& operator=(Reservation other) noexcept {
    std::swap(used_, other.used_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Reservation() { shrink_to(0); }

  Index bytes() const { return bytes_; }

  void shrink_to(Index bytes) noexcept {
    if (used_) *used_ -= std::exchange(bytes_, bytes) - bytes;
  }

 private:
  friend class Budget;

  std::shared_ptr<std::atomic<Index>> used_;  // The counter is shared, because results outlive the call that made them.
  Index bytes_ = 0;
};

/// An owned piece of uninitialised memory on the host or a GPU. It counts against its budget until it is destroyed.
class Buffer {
 public:
  Buffer() = default;

  template <class T = std::byte>
  T* data() const {
    return static_cast<T*>(memory_.get());
  }
  Place place() const { return memory_.get_deleter().place; }
  explicit operator bool() const { return memory_ != nullptr; }

 private:
  friend class Budget;

  struct Release {
    Place place;
    void operator()(void* memory) const noexcept;
  };

  Reservation reservation_;
  std::unique_ptr<void, Release> memory_{nullptr, Release{host}};
};

/// An allocator for the memory of one place, up to a limit. It is thread-safe, and its copies share the limit.
class Budget {
 public:
  Budget(Place place, Index limit) : place_(place), limit_(limit) {}

  Index limit() const { return limit_; }
  Index available() const { return limit_ - *used_; }

  /// Allocates memory that the work cannot do without. On failure it throws a LimitError that names `purpose` and the
  /// size.
  Buffer allocate(Index bytes, std::string_view purpose);

  /// Allocates memory that only makes the work faster. The buffer is empty unless as much again is left for everything
  /// else.
  Buffer allocate_if_spare(Index bytes);

  /// Counts memory that is allocated by other means, and throws as `allocate` would.
  Reservation reserve(Index bytes, std::string_view purpose);

  /// Reserves memory, unless that would leave less than `spare_bytes`.
  std::optional<Reservation> try_reserve(Index bytes, Index spare_bytes);

  /// Reserves this much, or all that is left if that is less, even while other threads take some.
  Reservation reserve_up_to(Index bytes);

  /// Throws as `allocate` would, and takes nothing.
  void require(double bytes, std::string_view purpose) const;

 private:
  Buffer try_allocate(Index bytes, Index spare_bytes);
  [[noreturn]] void refuse(double bytes, std::string_view purpose) const;

  Place place_;
  Index limit_;
  std::shared_ptr<std::atomic<Index>> used_ = std::make_shared<std::atomic<Index>>(0);
};

/// Returns an empty vector with capacity for `count` values, on huge pages if it is long enough.
std::vector<double> huge_page_vector(Index count);

inline std::vector<double> huge_page_zeros(Index count) {
  std::vector<double> zeros = huge_page_vector(count);
  zeros.resize(count);
  return zeros;
}

template <class Values>
std::vector<double> huge_page_copy(const Values& values) {
  std::vector<double> copy = huge_page_vector(std::ssize(values));
  copy.assign(values.begin(), values.end());
  return copy;
}

/// The C library keeps freed memory for later. After work that is large and rare, this gives it back to the system.
void return_free_memory();

}  // namespace orefold
