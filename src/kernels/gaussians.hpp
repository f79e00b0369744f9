#pragma once

// The kernels that fit a Gaussian mixture read and write these types. They compute in the rows' own type.

#include "core/random.hpp"

namespace orefold {

/// Components and columns are padded to a multiple of this, and a whitening matrix's rows to twice that.
inline constexpr int gaussian_group = 4;

/// A mixture's tables as the kernels read them.
template <class T>
struct GaussiansView {
  bool correlated;
  int components;
  int columns;
  const T* peaks;    ///< Each is the logarithm of a component's weight times its peak density.
  const T* means;    ///< The means and the origins are [column][component].
  const T* origins;  ///< The moments are taken about these.

  /// These whiten a deviation, and a row's log-density is the peak less the squared length of the result. They are
  /// [column][component], or if correlated [component][column][output] and upper triangular. The CPU takes the latter
  /// as [component][group of outputs][column][output], which it reads in order.
  const T* factors;

  double weight_unit;  ///< Weights are multiplied by it.
  bool shares_at_random;
  RandomStream random;

  OREFOLD_SHARED int padded_components() const { return static_cast<int>(round_up(components, gaussian_group)); }
  OREFOLD_SHARED int padded_columns() const { return static_cast<int>(round_up(columns, gaussian_group)); }
  OREFOLD_SHARED int padded_outputs() const { return static_cast<int>(round_up(columns, 2 * gaussian_group)); }

  OREFOLD_SHARED T random_log_responsibility(Index row, int component) const {
    return static_cast<T>(portable_log(random.uniform(row * components + component)));
  }
};

/// The positions of a component's sums: its weight, each column's deviations, and their squares or the lower triangle
/// of their products.
struct MomentLayout {
  bool correlated;
  Index columns;

  OREFOLD_SHARED static Index of_deviations(Index column) { return 1 + column; }

  OREFOLD_SHARED Index of_products(Index column, Index other) const {
    return 1 + columns + (correlated ? column * (column + 1) / 2 + other : column);
  }

  OREFOLD_SHARED Index size() const { return of_products(columns, 0); }
};

/// A log-density is no less than this, so that a row that is far from every component still gets responsibilities.
template <class T>
inline constexpr T least_log_density = sizeof(T) == 4 ? T(-1e37) : T(-1e200);

/// The rows of a tile on the CPU are padded to a multiple of this.
inline constexpr int gaussian_tile_unit = 64;

/// The rows, scratch space and output of one call of the CPU's kernel.
template <class T>
struct GaussianTile {
  const T* rows;
  const double* weights;  ///< It may be null.
  int count;
  Index first_row;
  T* scratch;  ///< It has `scratch_lines` lines of `stride` values, which start as zeros.
  Index stride;
  double* sums;  ///< The tile adds to each component's sums, and to the log-likelihood that follows them.

  static Index scratch_lines(const GaussiansView<T>& model) {
    return Index{model.padded_columns()} * (model.correlated ? 2 : 1) + model.components + 2;
  }
};

}  // namespace orefold
