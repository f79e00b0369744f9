#pragma once

#include <new>

#include "orefold/detail/layout.hpp"

namespace orefold::detail {

/// Returns once it has taken the lock. It spins briefly and then gives up its core, which the holder may be waiting
/// for.
void take_contended(unsigned char* lock) noexcept;

/// A guard that holds a one-byte spin lock while it lives.
class LockGuard {
 public:
  explicit LockGuard(unsigned char* lock) : lock_(lock) {
    if (__builtin_expect(__atomic_exchange_n(lock, 1, __ATOMIC_ACQUIRE) != 0, 0)) take_contended(lock);
  }
  LockGuard(const LockGuard&) = delete;
  LockGuard& operator=(const LockGuard&) = delete;
  ~LockGuard() { __atomic_store_n(lock_, 0, __ATOMIC_RELEASE); }

 private:
  unsigned char* lock_;
};

/// Calls `change(state)` while it holds the element's lock, if the technique has locks.
template <class Typed, class Change>
void change_exclusively(const Typed& elements, Index element, const Change& change) {
  if constexpr (Typed::layout.has_locks()) {
    const LockGuard guard(elements.lock(element));
    change(*elements.state(element));
  } else {
    change(*elements.state(element));
  }
}

/// Constructs the elements from `first` up to `last` as copies of `start`, and clears their locks.
template <class State>
void construct(const Elements& elements, Index first, Index last, const State& start) {
  with_layout<State>(elements, [&](const auto typed) {
    for (Index element = first; element < last; ++element) {
      new (typed.state(element)) State(start);
      if (typed.layout.owns_lock(element)) *typed.lock(element) = 0;
    }
  });
}

}  // namespace orefold::detail
