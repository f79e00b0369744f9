#pragma once

// All exact sums lie on one grid: limb L counts units of 2^(32 L - 1074). Every finite double is a whole number of limb
// 0's units, so sums of them are integer sums, and their order cannot matter.

#include <cmath>
#include <cstdint>

#include "core/shared.hpp"

namespace orefold {

inline constexpr int limb_bits = 32;
inline constexpr int lowest_exponent = -1074;

/// This many limbs are enough for 2^63 terms of any size.
inline constexpr int limb_count = 68;

/// Above this limb, 2^52 units overflow a double.
inline constexpr int highest_rounded_limb = 63;

/// Calls `add(limb, units)` with integers below 2^59 that together equal the finite `term`.
template <class Add>
OREFOLD_SHARED void split_term(double term, Add&& add) {
  const auto bits = bits_as<std::int64_t>(term);
  const auto exponent = static_cast<int>((bits >> 52) & 0x7FF);
  const std::int64_t significand = (bits & 0xFFFFFFFFFFFFFLL) | (exponent > 0 ? std::int64_t{1} << 52 : 0);
  const int position = exponent > 0 ? exponent - 1 : 0;
  constexpr int low_bits = 26;
  const std::int64_t low = significand & ((1 << low_bits) - 1);
  const std::int64_t high = significand >> low_bits;
  const auto add_at = [&](int bit, std::int64_t part) {
    const std::int64_t units = part << (bit % limb_bits);
    if (part != 0) add(bit / limb_bits, bits < 0 ? -units : units);
  };
  add_at(position, low);
  add_at(position + low_bits, high);
}

/// A value as a whole number of one limb's units.
struct LimbUnits {
  int limb;
  std::int64_t count;
};

/// A float is a whole number of one limb's units, below 2^56.
OREFOLD_SHARED LimbUnits units_of(float term) {
  const auto bits = bits_as<std::int32_t>(term);
  const int exponent = (bits >> 23) & 0xFF;
  const std::int32_t significand = (bits & 0x7FFFFF) | (exponent > 0 ? 1 << 23 : 0);
  const unsigned position = (exponent > 0 ? exponent : 1) - 150 - lowest_exponent;
  return {static_cast<int>(position / limb_bits),
          std::int64_t{bits < 0 ? -significand : significand} << (position % limb_bits)};
}

template <class Add>
OREFOLD_SHARED void split_term(float term, Add&& add) {
  const LimbUnits units = units_of(term);
  if (units.count != 0) add(units.limb, units.count);
}

/// Returns the rounding error of first * second. Adding both makes a weighted sum exact, so that a weight of 3 equals
/// three copies, and the mean of equal values is that value.
OREFOLD_SHARED double product_error(double first, double second) {
  return fma(first, second, -(first * second));
}

}  // namespace orefold
