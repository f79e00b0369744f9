#pragma once

// Sums and products of floats are kept in integers, so that the order of their terms cannot matter.

#include <cstdint>
#include <limits>
#include <span>
#include <type_traits>

#include "orefold/detail/long_integer.hpp"

namespace orefold::detail {

/// Flags for the values that a sum or product records apart from its digits.
enum Special : std::uint8_t { not_a_number = 1, plus_infinity = 2, minus_infinity = 4, zero = 8 };

/// A float taken apart. A finite value is significand * 2^(position + lowest_exponent).
template <class T>
struct FloatParts {
  static constexpr int fraction_bits = std::numeric_limits<T>::digits - 1;
  static constexpr int lowest_exponent = std::numeric_limits<T>::min_exponent - 1 - fraction_bits;
  static constexpr unsigned special_field = 2 * std::numeric_limits<T>::max_exponent - 1;
  static constexpr std::uint64_t leading_one = std::uint64_t{1} << fraction_bits;

  OREFOLD_SHARED explicit FloatParts(T value) {
    const std::uint64_t bits = bits_as<std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>>(value);
    const unsigned field = (bits >> fraction_bits) & special_field;
    negative = (bits >> (8 * sizeof(T) - 1)) != 0;
    significand = (bits & (leading_one - 1)) | (field > 0 ? leading_one : 0);
    position = field > 0 ? field - 1 : 0;
  }

  OREFOLD_SHARED bool is_finite() const { return position != special_field - 1; }

  OREFOLD_SHARED Special special() const {
    if (significand != leading_one) return not_a_number;
    return negative ? minus_infinity : plus_infinity;
  }

  bool negative;
  std::uint64_t significand;
  unsigned position;
};

/// Returns the nearest double to digits * 2^lowest_exponent, or the infinity or NaN that `specials` calls for.
double rounded_sum(std::span<const std::int64_t> digits, int lowest_exponent, std::uint64_t specials);

/// An exact sum over the whole range of T.
template <class T>
struct FloatSum : AtomicAware {
  using Value = T;

  struct State {
    LongInteger<sizeof(T) == 4 ? 6 : 39> total;
    std::uint64_t specials = 0;
  };

  template <bool atomic = false>
  OREFOLD_SHARED static void update(State& state, T term) {
    const FloatParts<T> parts(term);
    if (__builtin_expect(!parts.is_finite(), 0)) return set_flags<atomic>(state.specials, parts.special());
    const int place = static_cast<int>(parts.position / digit_bits);
    const unsigned shift = parts.position % digit_bits;
    const auto low = static_cast<std::int64_t>((parts.significand << shift) & ((std::uint64_t{1} << digit_bits) - 1));
    const auto high = static_cast<std::int64_t>(parts.significand >> (digit_bits - shift));
    const std::int64_t sign = parts.negative ? -1 : 0;  // A branch on the sign would be unpredictable.
    state.total.template add<atomic>(place, (low ^ sign) - sign);
    state.total.template add<atomic>(place + 1, (high ^ sign) - sign);
  }

  template <bool atomic = false>
  OREFOLD_SHARED static void merge(State& state, const State& other) {
    state.total.template add<atomic>(other.total);
    set_flags<atomic>(state.specials, other.specials);
  }

  /// Returns the part of a long state that `term` changes, so that it can be prefetched.
  static const void* touched(const State& state, T term) {
    return &state.total.digits[FloatParts<T>(term).position / digit_bits];
  }

  static double result(const State& state) {
    return rounded_sum(state.total.digits, FloatParts<T>::lowest_exponent, state.specials);
  }
};

/// A product, as the sum of its factors' binary logarithms in fixed point.
struct FloatProduct : AtomicAware {
  using Value = double;

  struct State {
    LongInteger<3> logarithm;  // The last digit counts ones.
    std::int64_t negatives = 0;
    std::uint64_t specials = 0;
  };

  /// Returns the first 64 bits of log2(significand / 2^63), for a significand with its top bit set. Each squaring
  /// yields one.
  OREFOLD_SHARED static std::uint64_t fraction_of_log2(std::uint64_t significand) {
    __extension__ using Wide = unsigned __int128;
    std::uint64_t fraction = 0;
    for (int bit = 0; bit < 64; ++bit) {
      const Wide square = Wide{significand} * significand;
      const auto reaches_two = static_cast<unsigned>(square >> 127);
      significand = static_cast<std::uint64_t>((square << (1 - reaches_two)) >> 64);
      fraction = 2 * fraction + reaches_two;
    }
    return fraction;
  }

  template <bool atomic = false>
  OREFOLD_SHARED static void update(State& state, double factor) {
    using Parts = FloatParts<double>;
    const Parts parts(factor);
    if (parts.negative) fetch_add<atomic>(state.negatives, 1);
    if (!parts.is_finite()) return set_flags<atomic>(state.specials, parts.special());
    if (parts.significand == 0) return set_flags<atomic>(state.specials, zero);
    std::uint64_t significand = parts.significand << (63 - Parts::fraction_bits);
    int exponent = static_cast<int>(parts.position) + Parts::lowest_exponent + Parts::fraction_bits;
    for (; significand >> 63 == 0; significand *= 2) --exponent;
    const std::uint64_t fraction = fraction_of_log2(significand);
    state.logarithm.add<atomic>(0, static_cast<std::int64_t>((fraction << digit_bits) >> (64 - digit_bits)));
    state.logarithm.add<atomic>(1, static_cast<std::int64_t>(fraction >> (64 - digit_bits)));
    state.logarithm.add<atomic>(2, exponent);
  }

  template <bool atomic = false>
  OREFOLD_SHARED static void merge(State& state, const State& other) {
    state.logarithm.add<atomic>(other.logarithm);
    fetch_add<atomic>(state.negatives, other.negatives);
    set_flags<atomic>(state.specials, other.specials);
  }

  static double result(const State& state);
};

}  // namespace orefold::detail
