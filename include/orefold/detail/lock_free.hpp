#pragma once

// An operation needs no lock if it knows how to use atomics, as Orefold's sums do, or if its state is one word.

#include "orefold/detail/atomics.hpp"

namespace orefold::detail {

template <class Op>
concept UsesAtomics = std::is_base_of_v<AtomicAware, Op>;

template <class Op>
concept LockFree = UsesAtomics<Op> || is_one_word<typename Op::State>;

template <LockFree Op>
OREFOLD_SHARED void update_atomically(typename Op::State& state, const typename Op::Value& value) {
  if constexpr (UsesAtomics<Op>) {
    Op::template update<true>(state, value);
  } else {
    change_atomically(state, [&](typename Op::State& copy) { Op::update(copy, value); });
  }
}

template <LockFree Op>
OREFOLD_SHARED void merge_atomically(typename Op::State& state, const typename Op::State& other) {
  if constexpr (UsesAtomics<Op>) {
    Op::template merge<true>(state, other);
  } else {
    change_atomically(state, [&](typename Op::State& copy) { Op::merge(copy, other); });
  }
}

}  // namespace orefold::detail
