#pragma once

#include <functional>

#include "mining/linear/matrices.hpp"

namespace orefold::linear {

/// Returns the product of each row with a symmetric, positive semi-definite matrix.
using Multiply = std::function<Points(const Points& rows)>;

/// Returns the matrix's `count` leading eigenvectors to about nine digits, by the block Lanczos method.
Points leading_eigenvectors(Context& context, const Multiply& multiply, const std::function<Points(Index)>& random_rows,
                            Index count, const Eigensolver& solver);

}  // namespace orefold::linear
