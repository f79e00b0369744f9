#pragma once

#include <algorithm>
#include <cmath>
#include <span>

#include "core/scalar.hpp"

namespace orefold {

/// Bounds on the bits of some numbers: all are multiples of 2^low, and below 2^high in magnitude. A GPU cannot widen
/// its sums as it goes, so it sizes them from this. Rounding a number never takes it out of its range.
struct BitRange {
  int low = 0;
  int high = 1;  ///< The default holds 0 and 1.

  /// Returns the range for values of `type` whose nonzero magnitudes lie in [smallest, largest].
  static BitRange between(double smallest, double largest, Scalar type) {
    if (largest == 0) return {};
    return {std::ilogb(smallest) - (type == Scalar::float32 ? 23 : 52), std::ilogb(largest) + 1};
  }

  static BitRange of(std::span<const double> values) {
    double smallest = HUGE_VAL;
    double largest = 0;
    for (const double value : values) {
      if (value != 0) smallest = std::min(smallest, std::abs(value));
      largest = std::max(largest, std::abs(value));
    }
    return between(smallest, largest, Scalar::float64);
  }

  BitRange or_else(const BitRange& other) const { return {std::min(low, other.low), std::max(high, other.high)}; }
  BitRange minus(const BitRange& other) const { return or_else(other).summed(2); }
  BitRange times(const BitRange& other) const { return {low + other.low, high + other.high + 1}; }
  BitRange squared() const { return times(*this); }
  BitRange summed(Index terms) const { return {low, high + std::ilogb(static_cast<double>(terms + 1)) + 1}; }

  static void fields(auto& self, auto&& visit) {
    visit("low", self.low);
    visit("high", self.high);
  }
};

}  // namespace orefold
