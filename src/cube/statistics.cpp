#include "cube/statistics.hpp"

#include <array>
#include <cmath>

namespace orefold::cube {
namespace {

using keyed::absent;
using keyed::digit_bits;
using keyed::WideWord;

/// This is a multiple-precision number, digits * 2^(32 position), in unsigned digits from the lowest up.
class BigNumber {
 public:
  /// Takes the magnitude of a cell's sum, and remembers its sign.
  BigNumber(Cell cell, const AggregateFinaliser::Digits& lanes) : position_(lanes.position) {
    for (const int sign : {1, -1}) {
      Wide carry = 0;
      for (size_ = 0; size_ < lanes.count + 2; carry >>= digit_bits) {
        if (size_ < lanes.count) carry += sign * Wide{cell[lanes.column + size_]};
        digits_[size_++] = static_cast<std::uint32_t>(carry);
      }
      is_negative_ = sign < 0;
      if (carry == 0) break;
    }
    trim();
  }

  bool is_negative() const { return is_negative_; }

  void multiply(Word factor) {
    WideWord carry = 0;
    for (int digit = 0; digit < size_ || carry != 0; ++digit, carry >>= digit_bits) {
      carry += digit < size_ ? WideWord{digits_[digit]} * factor : 0;
      digits_[digit] = static_cast<std::uint32_t>(carry);
      size_ = std::max(size_, digit + 1);
    }
  }

  /// Subtracts the square of `root`. The result must not be negative.
  void subtract_square(const BigNumber& root) {
    if (root.size_ == 0 || size_ == 0) return;
    extend_down(std::max(position_ - 2 * root.position_, 0));
    const int offset = 2 * root.position_ - position_;
    Wide carry = 0;
    for (int digit = offset; digit < size_; ++digit, carry >>= digit_bits) {
      carry += digits_[digit];
      const int place = digit - offset;
      for (int one = std::max(place - root.size_ + 1, 0); one <= std::min(place, root.size_ - 1); ++one) {
        carry -= Wide{Word{root.digits_[one]} * root.digits_[place - one]};
      }
      digits_[digit] = static_cast<std::uint32_t>(carry);
    }
    trim();
  }

  /// Divides, and keeps enough digits, and whether there was a remainder, for the quotient to round correctly.
  void divide(std::initializer_list<Word> divisors, int powers_of_ten) {
    constexpr int most_at_once = 18;
    extend_down(
        std::max(4 + 2 * static_cast<int>(divisors.size()) + 2 * (powers_of_ten / most_at_once + 1) - size_, 0));
    for (const Word divisor : divisors) divide_once(divisor);
    for (; powers_of_ten > 0; powers_of_ten -= most_at_once) {
      divide_once(static_cast<Word>(power_of_ten(std::min(powers_of_ten, most_at_once))));
    }
  }

  double rounded() const {
    const int dropped = std::max(size_ - 3, 0);
    WideWord top = 0;
    for (int digit = size_ - 1; digit >= dropped; --digit) top = top << digit_bits | digits_[digit];
    const bool has_more =
        is_inexact_ || std::any_of(&digits_[0], &digits_[dropped], [](auto digit) { return digit != 0; });
    const int exponent = digit_bits * (position_ + dropped) - 1;
    top = top << 1 | (has_more ? 1 : 0);
    // A subnormal has fewer bits, and is rounded here so that it is not rounded twice.
    const int excess = -1074 - exponent;
    if (excess > 100) return 0;
    if (excess > 0 && top >> excess < WideWord{1} << 53) {
      const WideWord half = WideWord{1} << (excess - 1);
      return std::ldexp(static_cast<double>((top + half - 1 + (top >> excess & 1)) >> excess), -1074);
    }
    return std::ldexp(static_cast<double>(top), exponent);
  }

 private:
  void divide_once(Word divisor) {
    WideWord rest = 0;
    for (int digit = size_ - 1; digit >= 0; --digit) {
      rest = rest << digit_bits | digits_[digit];
      digits_[digit] = static_cast<std::uint32_t>(rest / divisor);
      rest -= WideWord{digits_[digit]} * divisor;
    }
    is_inexact_ = is_inexact_ || rest != 0;
    trim();
  }

  void extend_down(int digits) {
    if (size_ == 0) return;
    std::copy_backward(&digits_[0], &digits_[size_], &digits_[size_ + digits]);
    std::fill_n(digits_.begin(), digits, 0);
    size_ += digits;
    position_ -= digits;
  }

  void trim() {
    while (size_ > 0 && digits_[size_ - 1] == 0) --size_;
  }

  std::array<std::uint32_t, 5 * max_position> digits_;
  int size_ = 0;
  int position_;
  bool is_negative_ = false;
  bool is_inexact_ = false;
};

/// Returns the sum in units of its lowest digit, or nothing if that takes more than 127 bits.
std::optional<Wide> small_sum(Cell cell, const AggregateFinaliser::Digits& lanes) {
  Wide sum = 0;
  for (int digit = lanes.count - 1; digit >= 0; --digit) {
    if (sum >> 94 != sum >> 127) return std::nullopt;
    sum = sum * (Wide{1} << digit_bits) + cell[lanes.column + digit];
  }
  return sum;
}

AggregateFinaliser::Digits digits_of(const Cuboid& cuboid, int measure, AggregatePart part) {
  const auto is_digit = [&](const LaneId& id) { return id.measure == measure && id.part == part; };
  const auto lowest = std::ranges::find_if(cuboid.lanes, is_digit);
  if (lowest == cuboid.lanes.end()) return {};
  return {cuboid.column_of(*lowest), static_cast<int>(std::ranges::count_if(cuboid.lanes, is_digit)), lowest->position};
}

}  // namespace

AggregateFinaliser::AggregateFinaliser(const Cuboid& cuboid, AggregateFunction function, int measure, const Type& type)
    : function_(function),
      type_(type),
      count_(cuboid.column_of({measure, AggregatePart::count})),
      extreme_(
          cuboid.column_of({measure, function == AggregateFunction::min ? AggregatePart::min : AggregatePart::max})),
      plus_infinity_(cuboid.column_of({measure, AggregatePart::plus_infinity})),
      minus_infinity_(cuboid.column_of({measure, AggregatePart::minus_infinity})),
      sum_(digits_of(cuboid, measure, AggregatePart::sum)),
      squares_(digits_of(cuboid, measure, AggregatePart::squares)) {}

Value AggregateFinaliser::of(Cell cell) const {
  const Integer count = cell[count_];
  if (function_ == AggregateFunction::count) return Value(Wide{count});
  if (count <= 0) return Value();
  if (function_ == AggregateFunction::min || function_ == AggregateFunction::max) {
    return extreme_ != absent ? decode(type_, Grain::none, cell[extreme_]) : Value();
  }
  if (function_ == AggregateFunction::sum && type_.kind != Kind::real) return Value(exact_sum(cell));
  if (function_ <= AggregateFunction::avg) return Value(mean(cell, function_ == AggregateFunction::sum ? 1 : count));
  const bool is_sample = function_ == AggregateFunction::var_samp || function_ == AggregateFunction::stddev_samp;
  if (is_sample && count == 1) return Value();
  const double spread = non_finite(cell) ? NAN : variance(cell, count, is_sample ? count - 1 : count);
  return Value(function_ >= AggregateFunction::stddev_samp ? std::sqrt(spread) : spread);
}

/// A sum of fewer than 2^62 terms of 64 bits has fewer than 38 decimal digits.
Wide AggregateFinaliser::exact_sum(Cell cell) const {
  WideWord sum = 0;
  for (int digit = sum_.count - 1; digit >= 0; --digit) sum = (sum << digit_bits) + cell[sum_.column + digit];
  for (int digit = 0; digit < sum_.position; ++digit) sum <<= digit_bits;
  return std::clamp(static_cast<Wide>(sum), 1 - power_of_ten(max_digits), power_of_ten(max_digits) - 1);
}

std::optional<double> AggregateFinaliser::non_finite(Cell cell) const {
  const bool plus_infinity = plus_infinity_ != absent && cell[plus_infinity_] != 0;
  const bool minus_infinity = minus_infinity_ != absent && cell[minus_infinity_] != 0;
  if (plus_infinity == minus_infinity) return plus_infinity ? std::optional<double>(NAN) : std::nullopt;
  return plus_infinity ? HUGE_VAL : -HUGE_VAL;
}

double AggregateFinaliser::mean(Cell cell, Integer count) const {
  if (const std::optional<double> result = non_finite(cell)) return *result;
  constexpr Wide exact_below = Wide{1} << 53;
  const std::optional<Wide> small = type_.scale == 0 && sum_.position > -16 ? small_sum(cell, sum_) : std::nullopt;
  if (small && (count == 1 || (count < exact_below && -exact_below < *small && *small < exact_below))) {
    const double quotient = static_cast<double>(*small) / static_cast<double>(count);
    return sum_.position == 0 ? quotient : std::ldexp(quotient, digit_bits * sum_.position);
  }
  BigNumber sum(cell, sum_);
  sum.divide({static_cast<Word>(count)}, type_.scale);
  return sum.is_negative() ? -sum.rounded() : sum.rounded();
}

/// Computes (count * squares - sum^2) / (count * degrees). The numerator is exact, so cancellation loses nothing.
double AggregateFinaliser::variance(Cell cell, Integer count, Integer degrees) const {
  BigNumber numerator(cell, squares_);
  numerator.multiply(count);
  numerator.subtract_square(BigNumber(cell, sum_));
  numerator.divide({static_cast<Word>(count), static_cast<Word>(degrees)}, 2 * type_.scale);
  return numerator.rounded();
}

}  // namespace orefold::cube
