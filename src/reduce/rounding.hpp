#pragma once

// Rounds an exact sum on the limb grid to a double, with the same bits on every device.

#include <cmath>
#include <cstdint>

#include "kernels/limbs.hpp"

namespace orefold {

/// An exact sum as the nearest double, and what that leaves out.
struct Rounded {
  double value = 0;
  double remainder = 0;
};

/// Divides to far more than 53 bits before rounding once, so a quotient that a double can hold comes out exactly.
OREFOLD_SHARED double divide(const Rounded& dividend, const Rounded& divisor) {
  const double estimate = dividend.value / divisor.value;
  const double excess = fma(-estimate, divisor.value, dividend.value);
  return estimate + (excess + dividend.remainder - estimate * divisor.remainder) / divisor.value;
}

/// Returns the low 32 bits as a digit in [-2^31, 2^31). Such digits write every integer in one way, with no separate
/// sign.
OREFOLD_SHARED std::int64_t low_digit(std::int64_t units) {
  return static_cast<std::int32_t>(units);
}

OREFOLD_SHARED std::int64_t carry_of(std::int64_t units) {
  return (units - low_digit(units)) >> limb_bits;
}

namespace rounding {

__extension__ using Wide = __int128;

OREFOLD_SHARED double times_power_of_two(double value, int exponent) {
  if (exponent < -1022 || exponent > 1023) return ldexp(value, exponent);
  return value * bits_as<double>(Index{exponent + 1023} << 52);
}

OREFOLD_SHARED int leading_zeros(std::uint64_t bits) {
#ifdef __CUDA_ARCH__
  return __clzll(static_cast<long long>(bits));
#else
  return __builtin_clzll(bits);
#endif
}

/// Rounds a number whose magnitude is from 2^93 to 2^127. The library's conversions of 128-bit integers take several
/// times as long.
OREFOLD_SHARED Rounded nearest_double(Wide number) {
  const int dropped = 128 - leading_zeros(static_cast<std::uint64_t>((number < 0 ? -number : number) >> 64)) - 61;
  // Rounding to odd at 61 bits cannot disturb the rounding to 53.
  const auto kept = static_cast<std::int64_t>(number >> dropped);
  const auto rest = static_cast<std::int64_t>((number - (Wide{kept} << dropped)) >> 4);
  const auto value = static_cast<double>(kept | ((Wide{kept} << dropped) != number ? 1 : 0));
  const double unit = times_power_of_two(1, dropped);
  return {value * unit,
          static_cast<double>(kept - static_cast<std::int64_t>(value)) * unit + static_cast<double>(rest) * 16};
}

/// The four digits from one level down, and a number with the sign of all that lies below them.
struct Digits {
  std::int64_t first = 0;
  std::int64_t second = 0;
  std::int64_t third = 0;
  std::int64_t fourth = 0;
  std::int64_t below = 0;
  int level = -1;

  OREFOLD_SHARED Digits under(std::int64_t digit) const {
    return {digit, first, second, third, fourth != 0 ? fourth : below, level + 1};
  }
};

}  // namespace rounding

/// Rounds the sum of `count` limbs from `lowest` on, each of `units_at(level)`. The result depends on the sum's value
/// alone.
template <class UnitsAt>
OREFOLD_SHARED Rounded rounded_sum(int lowest, int count, const UnitsAt& units_at) {
  using rounding::Wide;
  rounding::Digits latest;
  rounding::Digits leading;
  std::int64_t carry = 0;
  for (int level = 0; level < count || carry != 0; ++level) {
    const std::int64_t units = carry + (level < count ? units_at(level) : 0);
    latest = latest.under(low_digit(units));
    carry = carry_of(units);
    if (latest.first != 0) leading = latest;
  }
  if (leading.level < 0) return {};

  // Half of the fourth digit, rounded to odd, keeps the sum within 127 bits and the final rounding correct.
  const std::int64_t inexact = (leading.fourth & 1) | (leading.below != 0 ? 1 : 0);
  const std::int64_t last = ((leading.fourth - (leading.below < 0 ? 1 : 0)) >> 1) | inexact;
  const auto [value, remainder] = rounding::nearest_double((Wide{leading.first} << 95) + (Wide{leading.second} << 63) +
                                                           (Wide{leading.third} << 31) + last);
  const int exponent = (lowest + leading.level) * limb_bits + lowest_exponent - 95;
  return {rounding::times_power_of_two(value, exponent), rounding::times_power_of_two(remainder, exponent)};
}

}  // namespace orefold
