#pragma once

// Compiles a plain loop for each instruction set, for code that the compiler vectorises well by itself.

#include "core/machine.hpp"

namespace orefold {

#ifdef __x86_64__
template <class Loop>
[[gnu::target("avx2"), gnu::flatten]] void with_avx2(Loop loop) {
  loop();
}

template <class Loop>
[[gnu::target("avx512f,avx512vl,avx512dq,avx512bw"), gnu::flatten]] void with_avx512(Loop loop) {
  loop();
}
#endif

/// Runs loops in the vectors of an instruction set. They should capture by value, so that no store can alias a capture.
template <class Loop>
void vectorised([[maybe_unused]] InstructionSet set, Loop loop) {
#ifdef __x86_64__
  if (set == InstructionSet::avx512) return with_avx512(loop);
  if (set == InstructionSet::avx2) return with_avx2(loop);
#endif
  loop();
}

/// Does the same for a loop that takes the bytes of a vector as its template argument.
template <class Loop>
void vectorised_by_width([[maybe_unused]] InstructionSet set, const Loop& loop) {
#ifdef __x86_64__
  if (set == InstructionSet::avx512) return with_avx512([&] { loop.template operator()<64>(); });
  if (set == InstructionSet::avx2) return with_avx2([&] { loop.template operator()<32>(); });
#endif
  loop.template operator()<16>();
}

}  // namespace orefold
