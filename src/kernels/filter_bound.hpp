#pragma once

// These tests say when fast, rounded scores prove which centre is nearest. docs/exactness.md derives the bound.
//
// With X and C the shifted and scaled row and centre, a centre's score S satisfies
//     S - row_error |X|^2  <=  |X - C|^2 - |X|^2  <=  S + slack + row_error |X|^2.

#include <cmath>

#include "core/shared.hpp"

namespace orefold {

inline constexpr float undecided = -1;

/// Covers every result that is too small for a float to hold.
inline constexpr float underflow_allowance = 0x1p-96F;

/// These two return bounds on |X - C|, given one on |X - C|^2 - |X|^2 that may be off by `error`. `norm` is |X|^2.
OREFOLD_SHARED float distance_at_most(float score, float norm, float error) {
  return sqrtf(score + (norm + error)) * (1 + 0x1p-20F);
}

OREFOLD_SHARED float distance_at_least(float score, float norm, float error) {
  const float square = score + (norm - error);
  return sqrtf(square > 0 ? square : 0) * (1 - 0x1p-20F);
}

/// Returns `undecided` unless the centre with the `best` score is certainly the nearest. Otherwise it returns a lower
/// bound, zero or more, on how much farther away every other centre is. `norm` is |X|^2, and `slack` is the best
/// centre's.
OREFOLD_SHARED float certain_gap(float best, float second, float slack, float norm, float row_error) {
  const float row_slack = 2 * row_error * norm + underflow_allowance;
  const float nearest = distance_at_most(best + slack, norm, row_slack);
  const float others = distance_at_least(second, norm, row_slack);
  const float gap = others > nearest ? others - nearest : 0;
  return second - best > slack + row_slack ? gap : undecided;
}

/// A bound that shrinks as centres move is stored with their travel so far added to it, so that it need not be
/// rewritten: what is left of it is always its margin less the travel now.
OREFOLD_SHARED float margin_of(float bound, float travel) {
  return (bound + travel) * (1 - 0x1p-22F);
}

inline float travel_after(float travel, double step) {
  constexpr double underflowed_step = 0x1p-100;  // No longer step loses its square to underflow.
  return static_cast<float>((travel + step + underflowed_step) * (1 + 0x1p-20));
}

}  // namespace orefold
