#pragma once

// Provides relaxed atomics on plain memory, for the host and the GPU alike.

#include <cstdint>
#include <type_traits>

#include "orefold/detail/portable.hpp"

namespace orefold::detail {

/// The base of an operation whose `update` and `merge` use these functions, given a template argument of true.
struct AtomicAware {};

/// Adds to the word and returns its earlier value. It wraps on overflow.
template <bool atomic>
OREFOLD_SHARED std::int64_t fetch_add(std::int64_t& word, std::int64_t amount) {
  if constexpr (atomic) {
#ifdef __CUDA_ARCH__
    return static_cast<std::int64_t>(atomicAdd(reinterpret_cast<unsigned long long*>(&word), amount));
#else
    return __atomic_fetch_add(&word, amount, __ATOMIC_RELAXED);
#endif
  } else {
    const std::int64_t before = word;
    word = static_cast<std::int64_t>(static_cast<std::uint64_t>(before) + static_cast<std::uint64_t>(amount));
    return before;
  }
}

OREFOLD_SHARED void increment_atomically(std::int64_t& count) {
#ifdef __CUDA_ARCH__
  // Only 32-bit additions are native in shared memory.
  if (__isShared(&count)) {
    auto* halves = reinterpret_cast<unsigned*>(&count);
    if (atomicAdd(halves, 1U) == ~0U) atomicAdd(halves + 1, 1U);
    return;
  }
#endif
  fetch_add<true>(count, 1);
}

template <class State>
inline constexpr bool is_one_word = sizeof(State) == 4 || sizeof(State) == 8;

/// Applies `change` to a copy of the word, and swaps that in, until no other thread has come between.
template <class State, class Change>
  requires is_one_word<State>
OREFOLD_SHARED void change_atomically(State& state, const Change& change) {
  using Word = std::conditional_t<sizeof(State) == 4, unsigned, unsigned long long>;
  auto* word = reinterpret_cast<Word*>(&state);
#ifdef __CUDA_ARCH__
  Word seen = *static_cast<volatile Word*>(word);
#else
  Word seen = __atomic_load_n(word, __ATOMIC_RELAXED);
#endif
  while (true) {
    auto changed = bits_as<State>(seen);
    change(changed);
    const auto wanted = bits_as<Word>(changed);
    if (wanted == seen) return;  // This is usual for a minimum, and leaves the cache line shared.
#ifdef __CUDA_ARCH__
    const Word expected = seen;
    seen = atomicCAS(word, expected, wanted);
    if (seen == expected) return;
#else
    if (__atomic_compare_exchange_n(word, &seen, wanted, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) return;
#endif
  }
}

template <bool atomic>
OREFOLD_SHARED void set_flags(std::uint64_t& flags, std::uint64_t more) {
  if constexpr (atomic) {
    change_atomically(flags, [more](std::uint64_t& word) { word |= more; });
  } else {
    flags |= more;
  }
}

}  // namespace orefold::detail
