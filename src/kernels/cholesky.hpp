#pragma once

// Symmetric positive definite matrices, several of one size one after another, each row-major.

#include <optional>
#include <span>
#include <vector>

#include "core/context.hpp"

namespace orefold {

/// For each matrix, the upper triangular U whose U U' is its inverse. Nothing if one is not positive definite.
std::optional<std::vector<double>> inverse_factors(Context& context, std::span<const double> matrices, Index size);

/// U U' for each upper triangular U.
std::vector<double> times_transposes(Context& context, std::span<const double> factors, Index size);

}  // namespace orefold
