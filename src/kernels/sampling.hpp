#pragma once

// A sample of the references tells where a list of the nearest will very likely end. That is only a guess, and a search
// that acts on it checks that its list has filled.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/shared.hpp"

namespace orefold {

/// Returns a stride whose multiples, modulo `count`, meet every row once. Those up to any point are spread evenly, with
/// no period.
inline Index golden_stride(Index count) {
  constexpr double golden_share = 0.6180339887498949;
  Index stride = std::max<Index>(static_cast<Index>(static_cast<double>(count) * golden_share), 1);
  while (std::gcd(stride, count) != 1) ++stride;
  return stride;
}

/// Returns a likely upper bound, at most `length`, on how many of a list's final entries lie in such a share of the
/// references.
inline Index likely_rank(Index length, double share) {
  const double mean = share * static_cast<double>(length);
  return std::min<Index>(length, std::llround(mean + 6 * std::sqrt(mean) + 6));
}

}  // namespace orefold
