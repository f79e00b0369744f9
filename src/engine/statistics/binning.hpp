#pragma once

// Chooses bins from a sample of the rows. The sample depends on no resource setting, so neither do the bins.

#include "engine/statistics/validation.hpp"
#include "orefold/features.hpp"

namespace orefold {

/// Trees only compare values, so any finite one will do.
inline constexpr AllowedValues any_finite{.missing = true, .most = __DBL_MAX__};

/// Returns a threshold between two values, which is below the second even if they are adjacent. It is never a negative
/// zero.
OREFOLD_SHARED double threshold_between(double low, double high) {
  const double middle = low / 2 + high / 2;
  return middle >= low && middle < high ? middle + 0.0 : low + 0.0;
}

/// Gives each column at most `bins` bins, besides that of its missing values. `categories` has an entry for each
/// column. A column of numbers gets bins with about equally many rows. A categorical one gets a bin for each category,
/// or for each of the commonest and one for all the others.
BinEdges choose_bins(Dataset& data, const Categories& categories, Index bins);

}  // namespace orefold
