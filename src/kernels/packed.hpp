#pragma once

// These inner loops run over lists of 64-bit words that pack several fields.

#include <cstdint>

#include "core/shared.hpp"

namespace orefold {

struct PackedKernels {
  /// `part` may write so many words past those that it keeps in `spare`.
  static constexpr Index overrun = 8;

  /// Writes the words to `parted`, which may be `words`, with the marked ones behind the others and both in their
  /// order. `word >> shift` is a word's bit in `marks`. `spare` has room for the marked ones. Returns the number of the
  /// others.
  Index (*part)(const std::uint64_t* words, Index count, int shift, const std::uint64_t* marks, std::uint64_t* parted,
                std::uint64_t* spare);

  /// Counts the words that have this bit set.
  Index (*count_set)(const std::uint64_t* words, Index count, int bit);
};

}  // namespace orefold
