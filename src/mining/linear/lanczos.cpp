#include "mining/linear/lanczos.hpp"

#include <cmath>

namespace orefold::linear {
namespace {

/// Removes the rows' parts along an orthonormal basis, and returns those parts.
Points project_out(Context& context, Points& rows, const Points& basis) {
  Points parts = dot_products(context, rows, basis);
  add_multiple(rows.values, -1, combinations(context, parts, basis).values);
  return parts;
}

/// Returns a symmetric matrix with more rows, which go as far as the new diagonal.
Points bordered(const Points& matrix, const Points& border) {
  Points larger = zero_matrix(border.columns, border.columns);
  const Index known = border.columns - border.count();
  for (Index row = 0; row < known; ++row) std::ranges::copy(matrix[row], larger[row].begin());
  for (Index row = known; row < border.columns; ++row) {
    for (Index column = 0; column <= row; ++column)
      larger[row][column] = larger[column][row] = border[row - known][column];
  }
  return larger;
}

/// `rest` is what the basis does not span of the last block's products.
bool have_converged(const Spectrum& spectrum, const Points& rest) {
  for (Index at = 0; at < spectrum.vectors.count(); ++at) {
    const std::vector<double> residual = combination(spectrum.vectors[at].last(rest.count()), rest);
    if (std::sqrt(dot_of(residual, residual)) > 1e-9 * spectrum.values[at] + 1e-12 * spectrum.values[0]) return false;
  }
  return true;
}

/// A block finds no more copies of an eigenvalue than it has rows. So if it has found that many, more may be missing.
bool may_lack_copies(std::span<const double> values, Index block) {
  const double rounding = 1e-8 * values[0];
  for (Index at = block - 1; at < std::ssize(values); ++at) {
    if (values[at + 1 - block] - values[at] <= rounding && values[at] - values.back() > rounding) return true;
  }
  return false;
}

Spectrum block_lanczos(Context& context, const Multiply& multiply, Points start, Index count,
                       const Eigensolver& solver) {
  Points block = std::move(start);
  Points basis{block.columns};
  Points projected;
  Reservation held;
  orthonormalise(context, block);
  for (Index next_test = count + block.count();;) {
    held = {};
    held = context.budget(host).reserve(16 * std::ssize(basis.values), "the Lanczos vectors");
    basis.append(block.values);
    block = multiply(block);
    projected = bordered(projected, project_out(context, block, basis));
    const Index room = basis.columns - basis.count();
    if (basis.count() >= next_test || room == 0) {
      Spectrum spectrum = spectrum_of(context, projected, count, solver);
      if (room == 0 || have_converged(spectrum, block))
        return {std::move(spectrum.values), combinations(context, spectrum.vectors, basis)};
      next_test = basis.count() + basis.count() / 8;
    }
    block.values.resize(std::min(block.count(), room) * block.columns);
    // Where the products have left only rounding, that serves as a new direction once it is orthogonal again.
    for (int round = 0; round < 2; ++round) {
      orthonormalise(context, block);
      project_out(context, block, basis);
    }
    orthonormalise(context, block);
  }
}

}  // namespace

Points leading_eigenvectors(Context& context, const Multiply& multiply, const std::function<Points(Index)>& random_rows,
                            Index count, const Eigensolver& solver) {
  constexpr Index block = 4;
  Spectrum found = block_lanczos(context, multiply, random_rows(block), count, solver);
  if (may_lack_copies(found.values, block)) found = block_lanczos(context, multiply, random_rows(count), count, solver);
  return std::move(found.vectors);
}

}  // namespace orefold::linear
