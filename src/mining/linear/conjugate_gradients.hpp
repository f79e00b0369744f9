#pragma once

#include "engine/statistics/features.hpp"
#include "orefold/linear.hpp"

namespace orefold::linear {

/// Fits least squares to sparse rows whose cross products would not fit, with one pass for each iteration. It sets the
/// fit's coefficients and intercepts, and says how it ended.
void solve_by_conjugate_gradients(Dataset& data, const ValueRange& value_range, const LeastSquaresOptions& options,
                                  LeastSquaresFit& fit);

}  // namespace orefold::linear
