#pragma once

// Components can gain any likelihood by shrinking onto rounded values. Choosing their number must not reward that.

#include "mining/mixture/gaussians.hpp"

namespace orefold::mixture {

/// Estimates the step that each column was recorded to. It is zero if the values are all equal, or all distinct.
std::vector<double> rounding_steps(const Points& rows);

/// Spreads each value uniformly over its column's step.
Points dequantized(Points rows, std::span<const double> steps, const RandomStream& random);

/// Adds step^2 / 2 pi to each variance, which keeps a density at or below 1 / step. No value of an independent column
/// of two values then pays for a component of its own, as some would with the 12 of a uniform error.
Model smoothed(Context& context, Model model, std::span<const double> steps);

/// Returns the mean log-likelihood that a fit would lose if its rows kept their responsibilities, but were spread as in
/// `smooth`.
double smoothing_loss(const Model& fitted, const Model& smooth, double regularisation);

}  // namespace orefold::mixture
