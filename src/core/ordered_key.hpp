#pragma once

// An ordered key is an integer that sorts as its number does, so integer minima can find the extremes of numbers.

#include <cstdint>

#include "core/portable_math.hpp"

namespace orefold {

/// Returns the ordered key of a number. Trailing zero bits stay zero, and both zeros give 0.
OREFOLD_SHARED std::int64_t key_of(double value) {
  const auto bits = bits_as<std::int64_t>(value);
  return bits < 0 ? -(bits & INT64_MAX) : bits;
}

OREFOLD_SHARED double value_of(std::int64_t key) {
  return key < 0 ? -bits_as<double>(-key) : bits_as<double>(key);
}

}  // namespace orefold
