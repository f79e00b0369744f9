#pragma once

#include <cstdint>
#include <type_traits>

#include "core/shared.hpp"

namespace orefold {

/// The range of some values' magnitudes. Without its sign, a float orders as its bits do, with NaN above infinity.
template <class T>
struct MagnitudeBits {
  using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;

  Bits below_smallest = ~Bits{0};  // Zero minus one wraps to the top, and so drops out of the minimum.
  Bits largest_bits = 0;

  OREFOLD_SHARED void add(T value) {
    const Bits bits = bits_as<Bits>(value) & (~Bits{0} >> 1);
    below_smallest = bits - 1 < below_smallest ? bits - 1 : below_smallest;
    largest_bits = bits > largest_bits ? bits : largest_bits;
  }

  /// Returns the smallest magnitude above zero, or zero if there is none.
  OREFOLD_SHARED T smallest() const { return bits_as<T>(static_cast<Bits>(below_smallest + 1)); }
  OREFOLD_SHARED T largest() const { return bits_as<T>(largest_bits); }
};

}  // namespace orefold
