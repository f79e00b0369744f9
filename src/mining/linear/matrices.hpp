#pragma once

// These are the small dense operations that drivers do between passes. A matrix is a list of row vectors.

#include "core/context.hpp"
#include "kernels/points.hpp"
#include "orefold/linear.hpp"

namespace orefold::linear {

/// Below this fraction of the largest, an eigenvalue or a sum of squared residuals has too few digits.
inline constexpr double least_trusted = 1e-6;

inline Points zero_matrix(Index rows, Index columns) {
  return {columns, huge_page_zeros(rows * columns)};
}

double dot_of(std::span<const double> one, std::span<const double> other);
void add_multiple(std::span<double> sum, double factor, std::span<const double> other);

/// Returns the dot product of each row with the vector.
std::vector<double> times(const Points& rows, std::span<const double> vector);

/// Returns the sum of the rows, each times its factor.
std::vector<double> combination(std::span<const double> factors, const Points& rows);

/// Returns a combination of the rows for each row of factors.
Points combinations(Context& context, const Points& factors, const Points& rows);

/// Returns, for each of the first rows, its dot product with each of the others.
Points dot_products(Context& context, const Points& rows, const Points& others);

/// Makes the rows orthonormal, in order. One that the earlier ones span gives way to some other direction. If
/// `is_rough`, they need only be far from parallel.
void orthonormalise(Context& context, Points& rows, bool is_rough = false);

/// The largest eigenvalues of a matrix in falling order, none below zero, and their eigenvectors.
struct Spectrum {
  std::vector<double> values;
  Points vectors;
};

/// The matrix is symmetric and positive semi-definite. Without a solver, it uses Jacobi's method.
Spectrum spectrum_of(Context& context, const Points& matrix, Index count, const Eigensolver& solver);

/// Holds a pseudo-inverse as the sum of the outer products of some rows with themselves.
struct InverseRoot {
  Points rows;
  Points null_space;  ///< Its rows are orthonormal.
  double least = 1;   ///< No eigenvalue that is kept is below this fraction of the largest.

  /// Removes a vector's part in the null space.
  void project(std::span<double> vector) const;
};

/// Scales a matrix to a diagonal of ones, and inverts it but for the eigenvalues below `cutoff` times the largest.
InverseRoot inverse_root(Context& context, Points matrix, double cutoff, const Eigensolver& solver);

}  // namespace orefold::linear
