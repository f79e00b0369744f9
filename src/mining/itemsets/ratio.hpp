#pragma once

// Every figure is the double nearest to a ratio of integers, and is compared with its threshold as it is reported. So
// 7 of 100 reaches 0.07, and equal ratios tie.

#include <cmath>
#include <limits>

#include "kernels/keyed/values.hpp"

namespace orefold::itemsets {

using keyed::Wide;

inline constexpr Wide exact_integers = Wide{1} << 53;

inline double long_ratio(Wide numerator, Wide denominator) {
  if (numerator <= 0) return numerator == 0 ? 0 : -long_ratio(-numerator, denominator);
  // The long division makes more bits than a double has, and one more bit says whether anything remains.
  Wide quotient = numerator / denominator;
  Wide rest = numerator % denominator;
  int exponent = 0;
  for (; quotient < 4 * exact_integers; --exponent) {
    const bool fits = 2 * rest >= denominator;
    quotient = 2 * quotient + (fits ? 1 : 0);
    rest = 2 * rest - (fits ? denominator : 0);
  }
  return std::ldexp(static_cast<double>(quotient | (rest != 0 ? 1 : 0)), exponent);
}

/// Returns the correctly rounded quotient. The denominator must be positive, and both must be below 2^126.
OREFOLD_SHARED double ratio(Wide numerator, Wide denominator) {
  if (numerator >= exact_integers || numerator <= -exact_integers || denominator >= exact_integers) {
    return long_ratio(numerator, denominator);
  }
  return static_cast<double>(static_cast<Index>(numerator)) / static_cast<double>(static_cast<Index>(denominator));
}

/// Holds the basket counts from which all of a rule's measures follow.
struct RuleCounts {
  Wide baskets;
  Wide both;
  Wide antecedent;
  Wide consequent;

  double support() const { return ratio(both, baskets); }
  double confidence() const { return ratio(both, antecedent); }
  double lift() const { return ratio(both * baskets, antecedent * consequent); }
  double leverage() const { return ratio(both * baskets - antecedent * consequent, baskets * baskets); }

  double conviction() const {
    if (both == antecedent) return std::numeric_limits<double>::infinity();
    return ratio(antecedent * (baskets - consequent), baskets * (antecedent - both));
  }
};

}  // namespace orefold::itemsets
