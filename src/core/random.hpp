#pragma once

// Random numbers are counter-based: a draw depends on (seed, stream, position) and on nothing that ran before it.

#include <cstdint>

#include "core/portable_math.hpp"

namespace orefold {

/// Applies the output function of SplitMix64 (Steele, Lea and Flood, 2014).
OREFOLD_SHARED std::uint64_t scramble(std::uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ULL;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL;
  return bits ^ (bits >> 31);
}

/// A sequence of random numbers that can be read at any position.
struct RandomStream {
  std::uint64_t key = 0;

  OREFOLD_SHARED std::uint64_t bits(Index position) const {
    return scramble(key + (static_cast<std::uint64_t>(position) + 1) * 0x9E3779B97F4A7C15ULL);
  }

  /// Returns an independent stream, such as for a restart or a round.
  OREFOLD_SHARED RandomStream branch(Index index) const { return {scramble(~bits(index))}; }

  /// Returns a uniform draw strictly between 0 and 1.
  OREFOLD_SHARED double uniform(Index position) const {
    return (static_cast<double>(static_cast<std::int64_t>(bits(position) >> 12)) + 0.5) * 0x1p-52;
  }

  /// Returns an exponential draw with mean 1. It is never below `uniform(position)`, which makes that a cheap lower
  /// bound.
  OREFOLD_SHARED double exponential(Index position) const {
    const double lower = uniform(position);
    const double value = -portable_log(1 - lower);
    return value > lower ? value : lower;
  }

  static void fields(auto& self, auto&& visit) { visit("key", self.key); }
};

}  // namespace orefold
