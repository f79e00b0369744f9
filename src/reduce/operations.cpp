#include "orefold/operations.hpp"

#include <algorithm>
#include <cmath>

#include "core/message.hpp"
#include "orefold/error.hpp"
#include "reduce/exact_vector.hpp"

namespace orefold::detail {

double rounded_sum(std::span<const std::int64_t> digits, int lowest_exponent, std::uint64_t specials) {
  if (specials == plus_infinity) return HUGE_VAL;
  if (specials == minus_infinity) return -HUGE_VAL;
  if (specials != 0) return NAN;
  ExactVector sum(1);
  sum.add_digits(0, digits, lowest_exponent);
  return sum.rounded(0).value;
}

double FloatProduct::result(const State& state) {
  const double sign = state.negatives % 2 == 0 ? 1 : -1;
  const bool has_zero = (state.specials & zero) != 0;
  const bool has_infinity = (state.specials & (plus_infinity | minus_infinity)) != 0;
  if ((state.specials & not_a_number) != 0 || (has_zero && has_infinity)) return NAN;
  if (has_zero || has_infinity) return sign * (has_zero ? 0 : HUGE_VAL);

  __extension__ using Wide = __int128;
  const auto& digits = state.logarithm.digits;
  const Wide low = (Wide{digits[1]} << digit_bits) + digits[0];
  const Wide whole = digits[2] + (low >> (2 * digit_bits));
  const auto fraction = static_cast<std::uint64_t>(low >> (2 * digit_bits - 64));
  const long double significand = std::exp2(std::ldexp(static_cast<long double>(fraction), -64));
  return sign * static_cast<double>(std::ldexp(significand, static_cast<int>(std::clamp<Wide>(whole, -2000, 2000))));
}

void reject_overflow(const char* operation) {
  throw InputError(message("An integer ", operation, " does not fit in 64 bits. Keep it as a double instead."));
}

}  // namespace orefold::detail
