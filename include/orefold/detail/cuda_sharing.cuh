#pragma once

// These functions change an element that a GPU's threads share, in shared or global memory.

#include "orefold/detail/lock_free.hpp"

namespace orefold::detail {

__device__ inline void fence_for(const int* lock) {
  if (__isShared(lock)) {
    __threadfence_block();
  } else {
    __threadfence();
  }
}

template <class Change>
__device__ void while_holding(int* lock, const Change& change) {
  // The holder finishes inside the loop, so lanes of its own warp that are still waiting cannot hold it up.
  for (bool done = false; !done;) {
    if (*static_cast<volatile int*>(lock) != 0 || atomicCAS(lock, 0, 1) != 0) continue;
    fence_for(lock);
    change();
    fence_for(lock);
    atomicExch(lock, 0);
    done = true;
  }
}

template <class Op>
__device__ void update_on_gpu(typename Op::State* states, int* locks, Index element, const typename Op::Value& value) {
  if constexpr (LockFree<Op>) {
    update_atomically<Op>(states[element], value);
  } else {
    while_holding(locks + element, [&] { Op::update(states[element], value); });
  }
}

template <class Op>
__device__ void merge_on_gpu(typename Op::State* states, int* locks, Index element, const typename Op::State& other) {
  if constexpr (LockFree<Op>) {
    merge_atomically<Op>(states[element], other);
  } else {
    while_holding(locks + element, [&] { Op::merge(states[element], other); });
  }
}

}  // namespace orefold::detail
