#pragma once

// No Gaussian fits an amount that is mostly zero. Such a column gets a point mass at zero, and a Gaussian of the rest.

#include "mining/classes/distributions.hpp"

namespace orefold::bayes {

/// The class sums, split into the zeros of zero-inflated columns and all other values.
struct ZeroInflation {
  ClassSums others;                   ///< In these sums, the zeros of such columns count as missing.
  std::vector<double> probabilities;  ///< These are a ClassModel's `zero_probabilities`.
};

/// Separates the zeros of the columns that have over two values, and in which zeros are over half of some class's
/// weight. `zeros` are as in SumsAndZeros, and `alpha` is added to their weight and to that of the rest.
ZeroInflation separate_zeros(Context& context, const ClassSums& sums, const ClassSums& zeros,
                             std::span<const double> two_values, double alpha);

}  // namespace orefold::bayes
