#pragma once

// When fast, rounded scores prove which centre is nearest. docs/exactness.md derives the bound.
//
// With X and C the shifted and scaled row and centre, a centre's score S satisfies
//     S - row_error |X|^2  <=  |X - C|^2 - |X|^2  <=  S + slack + row_error |X|^2.

#include <cmath>

#include "core/shared.hpp"

namespace orefold {

inline constexpr float undecided = -1;

/// Covers every result that is too small for a float to hold.
inline constexpr float underflow_allowance = 0x1p-96F;

/// `undecided` unless the centre with the `best` score is certainly the nearest. Otherwise a lower bound, zero or
/// more, on how much farther away every other centre is. `norm` is |X|^2, and `slack` is the best centre's.
OREFOLD_SHARED float certain_gap(float best, float second, float slack, float norm, float row_error) {
  const float row_slack = 2 * row_error * norm + underflow_allowance;
  const float nearest_squared = (best + slack) + (norm + row_slack);
  const float others_squared = second + (norm - row_slack);
  const float nearest = sqrtf(nearest_squared) * (1 + 0x1p-20F);
  const float others = sqrtf(others_squared > 0 ? others_squared : 0) * (1 - 0x1p-20F);
  const float gap = others > nearest ? others - nearest : 0;
  return second - best > slack + row_slack ? gap : undecided;
}

}  // namespace orefold
