#pragma once

// Unlike the system's, these functions give the same bits on every platform and device.

#include <cstdint>
#include <type_traits>

#include "core/shared.hpp"

namespace orefold {

/// Returns the natural logarithm of a positive normal number, to about 1e-14.
OREFOLD_SHARED double portable_log(double value) {
  // value = 2^exponent * m with m in [sqrt(1/2), sqrt(2)), and log(m) = 2 atanh((m - 1) / (m + 1)).
  const auto bits = bits_as<std::int64_t>(value);
  const std::int64_t exponent = (bits - 0x3FE6A09E667F3BCDLL) >> 52;
  const auto m = bits_as<double>(bits - exponent * (std::int64_t{1} << 52));
  const double ratio = (m - 1) / (m + 1);
  const double square = ratio * ratio;
  double series = 0;
  for (int power = 17; power >= 1; power -= 2) series = series * square + 1.0 / power;
  return static_cast<double>(exponent) * 0.6931471805599453 + 2 * ratio * series;
}

/// Returns the natural logarithm of any finite number that is not negative.
OREFOLD_SHARED double log_of_any(double value) {
  if (value == 0) return -__builtin_huge_val();
  return value < 0x1p-1000 ? portable_log(value * 0x1p100) - 69.31471805599453 : portable_log(value);
}

/// Returns e^power to a few units in the last place, or 0 below `cutoff`. The results at `cutoff` and at
/// `power` must be normal numbers. A loop over it vectorises.
template <class T>
OREFOLD_SHARED T portable_exp(T power, T cutoff) {
  constexpr bool is_float = sizeof(T) == 4;
  using Bits = std::conditional_t<is_float, std::uint32_t, std::uint64_t>;
  constexpr int fraction_bits = is_float ? 23 : 52;
  constexpr T rounder = T(1.5) * static_cast<T>(Bits{1} << fraction_bits);
  constexpr T log_two_high = is_float ? T(0x1.63p-1) : T(0x1.62e42feep-1);  // Its multiples are exact.
  constexpr T log_two_low = is_float ? T(-2.12194440e-4) : T(1.9082149292705877e-10);

  // power = doublings * log(2) + rest. Adding `rounder` leaves the whole number of doublings in the low bits.
  const T shifted = power * T(1.4426950408889634) + rounder;
  const T doublings = shifted - rounder;
  const T rest = (power - doublings * log_two_high) - doublings * log_two_low;
  constexpr int degree = is_float ? 6 : 12;
  T coefficient = T(1) / T(is_float ? 720 : 479001600);
  T series = coefficient;
#ifndef __CUDACC__
#pragma GCC unroll 12
#endif
  for (int order = degree; order > 1; --order) {
    coefficient *= static_cast<T>(order);
    series = series * rest + coefficient;
  }
  const T result =
      bits_as<T>(static_cast<Bits>(bits_as<Bits>(series * rest + 1) + (bits_as<Bits>(shifted) << fraction_bits)));
  return power >= cutoff ? result : 0;
}

}  // namespace orefold
