#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <string_view>

#include "core/shared.hpp"
#include "orefold/matrix.hpp"

namespace orefold {

/// Uninitialised memory on the host or a GPU. It counts against its budget until it is destroyed.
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
    Index bytes;
    std::shared_ptr<std::atomic<Index>> used;  // Shared, because results outlive the call that made them.
    void operator()(void* memory) const noexcept;
  };

  std::unique_ptr<void, Release> memory_{nullptr, Release{host, 0, nullptr}};
};

/// Hands out the memory of one place, up to a limit. Thread-safe.
class Budget {
 public:
  Budget(Place place, Index limit) : place_(place), limit_(limit) {}

  Index available() const { return limit_ - *used_; }

  /// For what the work cannot do without. Throws a LimitError that names `purpose` and the size.
  Buffer allocate(Index bytes, std::string_view purpose);

  /// For what only makes the work faster. Empty unless it leaves as much again for everything else.
  Buffer allocate_if_spare(Index bytes);

  /// Throws as `allocate` would, for memory that is about to be allocated by other means.
  void require(double bytes, std::string_view purpose) const;

 private:
  Buffer try_allocate(Index bytes);
  [[noreturn]] void refuse(double bytes, std::string_view purpose) const;

  Place place_;
  Index limit_;
  std::shared_ptr<std::atomic<Index>> used_ = std::make_shared<std::atomic<Index>>(0);
};

}  // namespace orefold
