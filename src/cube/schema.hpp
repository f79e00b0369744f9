#pragma once

#include <bit>
#include <string>
#include <vector>

#include "cube/types.hpp"
#include "orefold/cube.hpp"

namespace orefold::cube {

/// A set of axes, or of a query's keys, with a bit for each.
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

/// The position of one member among a set's.
inline int rank_in(Mask set, int member) {
  return std::popcount(set & (bit(member) - 1));
}

std::vector<int> members_of(Mask set);

/// A column whose values are codes in the cells' keys.
struct Axis {
  std::string name;
  Type type{};
  Grain grain = Grain::none;
};

/// What a measure keeps, as flags. Files store them.
enum Kept : std::uint8_t { keeps_count = 1, keeps_sum = 2, keeps_min = 4, keeps_max = 8, keeps_squares = 16 };

struct Measure {
  std::string name;
  Type type{};
  int kept = 0;
};

enum class Function : std::uint8_t { count, sum, min, max, avg, var_samp, var_pop, stddev_samp, stddev_pop };

std::optional<Function> function_named(std::string_view name);
std::vector<std::string> function_names();

/// What a measure must keep for this aggregate.
int needs_of(Function function);

struct Schema {
  std::vector<Axis> axes;  ///< The dimensions, and then the other columns whose distinct values are counted.
  int dimensions = 0;
  std::vector<Measure> measures;
  bool chooses_rollups = false;
  std::vector<Mask> rollups;

  Mask all_dimensions() const { return bit(dimensions) - 1; }
  std::vector<std::string> names_of(Mask set) const;

  /// What is read from each row: the axes, and then the measures.
  std::vector<Axis> fields() const;
};

/// The columns that some options read, each once, given those that the data has. With each comes whether its values
/// are members of an axis. Throws an InputError for a bad one.
std::vector<std::pair<std::string, bool>> columns_of(const Options& options, std::span<const std::string> present);

/// The type in which a cube keeps a column. One of nothing but NULLs has no type of its own.
Type stored_type(Type type, Kind if_null);

/// `types` are those of the `present` columns that it reads.
Schema declare(const Options& options, std::span<const std::string> present, std::span<const Type> types);

/// The position of a column. Throws an InputError unless exactly one has this name.
int find_column(const std::string& name, std::span<const std::string> present);

}  // namespace orefold::cube
