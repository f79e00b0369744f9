#pragma once

// These tables hold centres as the fast filters read them: moved to a common origin, scaled into float32's range, and
// rounded.

#include <cstdint>
#include <vector>

#include "core/context.hpp"
#include "kernels/points.hpp"

namespace orefold {

/// Returns the power of two that brings rows and centres of up to this magnitude to at most 2^41. Their squares then
/// cannot overflow a float, and there is the most room below them.
double filter_scale(double magnitude, Scalar row_type);

/// The terms that bound the error of a filter's scores. filter_bound.hpp says how.
struct ScoreBounds {
  float row_error = 0;
  std::vector<float> bias;  ///< A score is bias - 2 X.C. Padding has an infinite bias, so it never wins.
  std::vector<float> slack;
};

/// The centres in float32, for the fine filter.
struct FilterTables {
  /// Pads the centres to a multiple of `group`.
  FilterTables(Context& context, const Points& centres, double scale, Index group);

  Index columns;
  Index padded_count;
  double scale;
  std::vector<float> origin;  ///< It is in scaled units: X = row * scale - origin.
  std::vector<float> values;  ///< Holds -2 C, row-major.
  std::vector<double> norms;  ///< Holds |C|^2, without padding.
  ScoreBounds bounds;
};

/// The coarse filter scales each row and centre to this length. Their dot product then fits in 32 bits.
inline constexpr float coarse_length = 32000;
inline constexpr float coarse_shortest = 0x1p-50F;

/// The centres of FilterTables as 16-bit integers and in another order, for the coarse filter.
struct CoarseTables {
  /// Narrow rows gain nothing from these tables, and their error grows with the number of columns.
  static bool suit(Index columns) { return columns >= 24 && columns <= 4096; }

  /// The tables still work on a row that fills the widest vector.
  static constexpr Index least_columns = 16;

  CoarseTables(Context& context, const FilterTables& fine, const std::vector<Label>& order);

  Index width;
  std::vector<std::int32_t> pairs;  ///< It is row-major, with two columns in each entry.
  std::vector<float> units;         ///< -2 C is about unit * pairs.
  ScoreBounds bounds;               ///< Their row_error also covers the rounding of |X|^2.
};

}  // namespace orefold
