#pragma once

// What the kernels that fit a Gaussian mixture read and write. They compute in the rows' own type.

#include "core/random.hpp"

namespace orefold {

/// Components and columns are padded to a multiple of this, and a whitening matrix's rows to twice that.
inline constexpr int gaussian_group = 4;

template <class T>
struct GaussiansView {
  bool correlated;
  int components;
  int columns;
  const T* peaks;    ///< The logarithm of each component's weight times its peak density.
  const T* means;    ///< [column][component], as are the origins.
  const T* origins;  ///< The moments are taken about these.

  /// A row's log-density is the peak less the squared length of its whitened deviation. They are [column][component],
  /// or if correlated [component][column][output] and upper triangular. The CPU takes them as
  /// [component][group of outputs][column][output], which it reads in order.
  const T* factors;

  double weight_unit;  ///< Weights are multiplied by it.
  bool shares_at_random;
  RandomStream random;

  OREFOLD_SHARED int padded_components() const { return static_cast<int>(round_up(components, gaussian_group)); }
  OREFOLD_SHARED int padded_columns() const { return static_cast<int>(round_up(columns, gaussian_group)); }
  OREFOLD_SHARED int padded_outputs() const { return static_cast<int>(round_up(columns, 2 * gaussian_group)); }

  OREFOLD_SHARED T random_log_share(Index row, int component) const {
    return static_cast<T>(portable_log(random.uniform(row * components + component)));
  }
};

/// A component's sums are its weight, each column's deviations, and their squares or the lower triangle of their
/// products.
struct MomentLayout {
  bool correlated;
  Index columns;

  OREFOLD_SHARED static Index of_deviations(Index column) { return 1 + column; }

  OREFOLD_SHARED Index of_products(Index column, Index other) const {
    return 1 + columns + (correlated ? column * (column + 1) / 2 + other : column);
  }

  OREFOLD_SHARED Index size() const { return of_products(columns, 0); }
};

/// A log-density is no less than this, so that a row that is far from every component is still shared out.
template <class T>
inline constexpr T least_log_density = sizeof(T) == 4 ? T(-1e37) : T(-1e200);

/// The rows of a tile on the CPU are padded to a multiple of this.
inline constexpr int gaussian_tile_unit = 64;

template <class T>
struct GaussianTile {
  const T* rows;
  const double* weights;  ///< May be null.
  int count;
  Index first_row;
  T* scratch;  ///< `scratch_lines` lines of `stride`, which start as zeros.
  Index stride;
  double* sums;  ///< Each component's, and then the log-likelihood. The tile's are added.

  static Index scratch_lines(const GaussiansView<T>& model) {
    return Index{model.padded_columns()} * (model.correlated ? 2 : 1) + model.components + 2;
  }
};

}  // namespace orefold
