#pragma once

// The inner loops over lists of 64-bit words that pack several fields.

#include <cstdint>

#include "core/shared.hpp"

namespace orefold {

struct PackedKernels {
  /// `part` may write so many words past those that it keeps in `spare`.
  static constexpr Index overrun = 8;

  /// Moves the marked words behind the others, and keeps the order of both. `word >> shift` is a word's bit in `marks`.
  /// `spare` has room for the marked ones.
  void (*part)(std::uint64_t* words, Index count, int shift, const std::uint64_t* marks, std::uint64_t* spare);

  /// How many of the words have this bit set.
  Index (*count_set)(const std::uint64_t* words, Index count, int bit);
};

}  // namespace orefold
