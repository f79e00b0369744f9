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
  /// Takes the magnitude of a sum of `count` signed digits, which may be wider than 32 bits, and remembers its sign.
  template <class DigitAt>
  BigNumber(int position, int count, const DigitAt& digit_at) : position_(position) {
    for (const int sign : {1, -1}) {
      Wide carry = 0;
      for (size_ = 0; size_ < count + 3; carry >>= digit_bits) {
        if (size_ < count) carry += sign * digit_at(size_);
        digits_[size_++] = static_cast<std::uint32_t>(carry);
      }
      is_negative_ = sign < 0;
      if (carry == 0) break;
    }
    trim();
  }

  BigNumber(Cell cell, const AggregateFinaliser::Digits& lanes)
      : BigNumber(lanes.position, lanes.count, [&](int digit) { return Wide{cell[lanes.column + digit]}; }) {}

  /// Returns this less the product of two others.
  BigNumber less_product(const BigNumber& one, const BigNumber& other) const {
    const int product_position = one.position_ + other.position_;
    const int lowest = std::min(position_, product_position);
    const int end = std::max(position_ + size_, product_position + one.size_ + other.size_);
    return {lowest, end - lowest, [&](int digit) {
              const int own = lowest + digit - position_;
              const int place = lowest + digit - product_position;
              Wide product = 0;
              for (int at = std::max(place - other.size_ + 1, 0); at <= std::min(place, one.size_ - 1); ++at)
                product += Wide{Word{one.digits_[at]} * other.digits_[place - at]};
              const Wide first = own >= 0 && own < size_ ? digits_[own] : 0;
              return (is_negative_ ? -first : first) - (one.is_negative_ != other.is_negative_ ? -product : product);
            }};
  }

  void multiply(Word factor) {
    WideWord carry = 0;
    for (int digit = 0; digit < size_ || carry != 0; ++digit, carry >>= digit_bits) {
      carry += digit < size_ ? WideWord{digits_[digit]} * factor : 0;
      digits_[digit] = static_cast<std::uint32_t>(carry);
      size_ = std::max(size_, digit + 1);
    }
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

  double rounded() const { return is_negative_ ? -rounded_magnitude() : rounded_magnitude(); }

 private:
  double rounded_magnitude() const {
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
  const double spread = variance(cell, count, is_sample ? count - 1 : count);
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
  return sum.rounded();
}

/// Computes (count * products - sum * other sum) / (count * degrees). The numerator is exact, so cancellation loses
/// nothing.
double AggregateFinaliser::covariance(Cell cell, const AggregateFinaliser& other, const Digits& products, Integer count,
                                      Integer degrees) const {
  if (non_finite(cell) || other.non_finite(cell)) return NAN;
  BigNumber scaled(cell, products);
  scaled.multiply(count);
  BigNumber numerator = scaled.less_product({cell, sum_}, {cell, other.sum_});
  numerator.divide({static_cast<Word>(count), static_cast<Word>(degrees)}, type_.scale + other.type_.scale);
  return numerator.rounded();
}

PairFinaliser::PairFinaliser(const Cuboid& cuboid, const Schema& schema, AggregateFunction function, int y, int x)
    : function_(function),
      y_(cuboid, function, y, schema.measures[y].type),
      x_(cuboid, function, x, schema.measures[x].type),
      products_(digits_of(cuboid, std::min(y, x), AggregatePart::products)) {}

Value PairFinaliser::of(Cell cell) const {
  using enum AggregateFunction;
  const Integer rows = cell[y_.count_];
  if (function_ == regr_count) return Value(Wide{rows});
  if (rows <= (function_ == covar_samp ? 1 : 0)) return {};
  switch (function_) {
    case covar_samp: return Value(y_.covariance(cell, x_, products_, rows, rows - 1));
    case covar_pop: return Value(y_.covariance(cell, x_, products_, rows, rows));
    case regr_sxy: return Value(y_.covariance(cell, x_, products_, rows, 1));
    case regr_sxx: return Value(x_.variance(cell, rows, 1));
    case regr_syy: return Value(y_.variance(cell, rows, 1));
    case regr_avgx: return Value(x_.mean(cell, rows));
    case regr_avgy: return Value(y_.mean(cell, rows));
    default: return regression(cell, rows);
  }
}

/// Where a column is constant, the results are DuckDB's.
Value PairFinaliser::regression(Cell cell, Integer count) const {
  const double of_x = x_.variance(cell, count, count);
  const double covariance = y_.covariance(cell, x_, products_, count, count);
  const double slope = of_x != 0 ? covariance / of_x : NAN;
  if (function_ == AggregateFunction::regr_slope) return Value(slope);
  if (of_x == 0 && function_ != AggregateFunction::corr) return {};
  if (function_ == AggregateFunction::regr_intercept)
    return Value(std::fma(-slope, x_.mean(cell, count), y_.mean(cell, count)));
  const double of_y = y_.variance(cell, count, count);
  if (of_x == 0 || of_y == 0) return Value(function_ == AggregateFunction::corr ? NAN : 1.0);
  const double scale = std::isnormal(of_x * of_y) ? std::sqrt(of_x * of_y) : std::sqrt(of_x) * std::sqrt(of_y);
  const double correlation = std::clamp(covariance / scale, -1.0, 1.0);
  return Value(function_ == AggregateFunction::corr ? correlation : correlation * correlation);
}

}  // namespace orefold::cube
