#pragma once

#include <bit>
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

/// An axis is a column whose values are codes in the cells' keys: a dimension, or a column with a distinct count.
struct Axis {
  std::string name;
  Type type{};
  Grain grain = Grain::none;
};

/// These flags tell which aggregate states a measure keeps. Files store them.
enum KeptFlags : std::uint8_t { keeps_count = 1, keeps_sum = 2, keeps_min = 4, keeps_max = 8, keeps_squares = 16 };

/// A measure is a column that is aggregated. `kept` holds its `KeptFlags`.
struct Measure {
  std::string name;
  Type type{};
  int kept = 0;
};

enum class AggregateFunction : std::uint8_t { count, sum, min, max, avg, var_samp, var_pop, stddev_samp, stddev_pop };

std::optional<AggregateFunction> function_named(std::string_view name);
std::vector<std::string> function_names();

/// Returns the flags of what a measure must keep for this aggregate.
int needs_of(AggregateFunction function);

/// Lists a cube's axes, measures and roll-ups.
struct Schema {
  std::vector<Axis> axes;  ///< The dimensions come first, then other columns whose distinct values are counted.
  int dimensions = 0;
  std::vector<Measure> measures;
  bool chooses_rollups = false;
  std::vector<Mask> rollups;

  Mask all_dimensions() const { return bit(dimensions) - 1; }
  std::vector<std::string> names_of(Mask set) const;

  /// Returns the columns that are read from each row: the axes, and then the measures.
  std::vector<Axis> fields() const;
};

/// Describes a column that a cube reads.
struct Field {
  std::string name;
  std::string type;
  bool has_members = false;  ///< It is true for a dimension, or if its distinct values are counted.
  bool has_grain = false;
  bool is_untyped = false;  ///< It is true if it has had no value, and so can still take any type.
};

/// Returns the columns that the options read, each once and without a type, given those that the data has. Throws an
/// InputError for a bad one.
std::vector<Field> columns_of(const Options& options, std::span<const std::string> present);

/// Returns the type in which a cube keeps a column. A column of nothing but NULLs gets the kind `if_null`.
Type stored_type(Type type, Kind if_null);

/// Makes a schema from the options. `types` has an entry for each `present` column, of which it uses those that it
/// reads.
Schema declare(const Options& options, std::span<const std::string> present, std::span<const Type> types);

/// Returns the position of a column. Throws an InputError unless exactly one has this name.
int find_column(const std::string& name, std::span<const std::string> present);

}  // namespace orefold::cube
