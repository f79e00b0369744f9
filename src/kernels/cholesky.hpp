#pragma once

// These functions take a batch of square matrices of one size, each row-major, one after another.

#include <optional>
#include <span>
#include <vector>

#include "core/context.hpp"

namespace orefold {

/// Returns, for each symmetric matrix, the upper triangular U whose U U' is its inverse. Returns nothing if one is not
/// positive definite.
std::optional<std::vector<double>> inverse_cholesky(Context& context, std::span<const double> matrices, Index size);

/// Returns U U' for each upper triangular U.
std::vector<double> times_transposes(Context& context, std::span<const double> factors, Index size);

}  // namespace orefold
