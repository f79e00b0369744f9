#pragma once

#include <bit>
#include <functional>
#include <string>
#include <vector>

#include "cube/types.hpp"
#include "orefold/cube.hpp"

namespace orefold::cube {

/// A mask is a set of axes, or of a query's keys, with a bit for each.
using Mask = Word;

inline constexpr int max_axes = 63;
inline constexpr int max_measures = 256;
inline constexpr int max_key_bits = 256;
inline constexpr int max_rollups = 256;

inline Mask bit(Index number) {
  return Mask{1} << number;
}

inline bool covers(Mask whole, Mask part) {
  return (part & ~whole) == 0;
}

/// Returns the position of one member among a set's.
inline int rank_in(Mask set, int member) {
  return std::popcount(set & (bit(member) - 1));
}

std::vector<int> members_of(Mask set);

/// Tells what the cuboids of an axis that is no dimension keep of its values. Files store these numbers.
enum class KeptValues : std::uint8_t {
  distinct,  ///< They have each pair of a cell and a value.
  counts,    ///< They have the number of rows for each pair too, which gives exact quantiles.
  buckets,   ///< They have those counts for logarithmic buckets, which give approximate quantiles.
};

/// An axis is a column whose values are codes in the cells' keys: a dimension, or a column whose values are kept.
struct Axis {
  std::string name;
  Type type{};
  Grain grain = Grain::none;
  KeptValues values = KeptValues::distinct;
};

/// These flags tell which aggregate states a measure keeps. Files store them.
enum KeptFlags : std::uint8_t {
  keeps_count = 1,
  keeps_sum = 2,
  keeps_min = 4,
  keeps_max = 8,
  keeps_squares = 16,
  keeps_products = 32,  ///< It keeps the sum of its products with the next measure, and the two are a pair.
};

/// A measure is a column that is aggregated. `kept` holds its `KeptFlags`. The measures of a pair leave out each row in
/// which either is NULL.
struct Measure {
  std::string name;
  Type type{};
  int kept = 0;
};

enum class AggregateFunction : std::uint8_t {
  count,
  sum,
  min,
  max,
  avg,
  var_samp,
  var_pop,
  stddev_samp,
  stddev_pop,
  // These take a pair, y and then x.
  covar_samp,
  covar_pop,
  corr,
  regr_slope,
  regr_intercept,
  regr_r2,
  regr_count,
  regr_avgx,
  regr_avgy,
  regr_sxx,
  regr_syy,
  regr_sxy,
  // These are quantiles.
  median,
  quantile_cont,
  quantile_disc,
  approx_quantile,
};

inline bool is_quantile(AggregateFunction function) {
  return function >= AggregateFunction::median;
}

/// Returns whether a quantile may lie between two values.
inline bool interpolates(AggregateFunction function, const Type& type) {
  return function == AggregateFunction::quantile_cont ||
         (function == AggregateFunction::median && (type.is_number() || type.is_time()));
}

inline bool takes_pair(AggregateFunction function) {
  return function >= AggregateFunction::covar_samp && !is_quantile(function);
}

std::optional<AggregateFunction> function_named(std::string_view name);
std::vector<std::string> function_names();

/// Returns the flags of what a measure must keep for this aggregate.
int needs_of(AggregateFunction function);

/// Lists a cube's axes, measures and cuboids. A cuboid has one axis at most that is no dimension, and the aggregates if
/// it has none.
struct Schema {
  /// The dimensions come first. A time may be followed by coarser grains of itself, and a cuboid that has one grain has
  /// all those that it nests in.
  std::vector<Axis> axes;
  int dimensions = 0;
  std::vector<Measure> measures;
  bool chooses_rollups = false;
  std::vector<Mask> rollups;  ///< These sets of dimensions are kept with the aggregates, and with each other axis.
  std::vector<Mask> cuboids;  ///< These sets of axes are kept as they are.
  std::vector<Mask> bases;    ///< These are made from the rows. It is empty until a new cube has seen its rows.

  Mask all_dimensions() const { return bit(dimensions) - 1; }
  std::vector<std::string> names_of(Mask set) const;

  /// Returns the dimensions of a set as they are declared in a roll-up.
  std::vector<std::string> declarations_of(Mask set) const;

  bool is_coarser_grain(int axis) const {
    return axis > 0 && axis < dimensions && axes[axis - 1].name == axes[axis].name;
  }
  Mask with_coarser_grains(Mask set) const;

  /// Returns whether a cuboid of the axes `held` can be aggregated to one of the axes `wanted`.
  bool can_roll_up(Mask held, Mask wanted) const {
    return covers(held, wanted) && held >> dimensions == wanted >> dimensions;
  }

  bool has_cuboid_for(Mask wanted) const;

  bool is_paired(Index measure) const {
    return ((measures[measure].kept | measures[std::max<Index>(measure - 1, 0)].kept) & keeps_products) != 0;
  }

  /// Returns the columns that are read from each row: the axes, and then the measures.
  std::vector<Axis> fields() const;
};

/// Returns the bases for a schema's cuboids. `is_small(axes)` tells whether a cuboid of all the dimensions, and perhaps
/// one other axis, is worth keeping.
std::vector<Mask> choose_bases(const Schema& schema, const std::function<bool(Mask)>& is_small);

/// Describes a column that a cube reads.
struct Field {
  std::string name;
  std::string type;
  bool has_members = false;  ///< It is true for a dimension, or if its distinct values are counted.
  bool has_grain = false;
  bool is_untyped = false;  ///< It is true if it has had no value, and so can still take any type.
};

/// Returns the type in which a cube keeps a column. A column of nothing but NULLs gets the kind `if_null`.
Type stored_type(Type type, Kind if_null);

/// Returns the position of a column. Throws an InputError unless exactly one has this name.
int find_column(const std::string& name, std::span<const std::string> present);

}  // namespace orefold::cube
