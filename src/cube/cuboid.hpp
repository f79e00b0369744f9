#pragma once

#include <compare>

#include "cube/schema.hpp"
#include "engine/keyed/reduce_by_key.hpp"

namespace orefold::cube {

/// Files store these numbers. `rises` and `falls` count infinities of each sign, and a NaN as both.
enum class Part : std::uint8_t { rows, count, min, max, sum, squares, rises, falls };

/// The digits of a square of a double lie well within this many positions of zero.
inline constexpr int max_position = 96;

/// What one column of aggregates holds. A measure with no NULL has no `count`, as that is `rows`.
struct LaneId {
  int measure = -1;
  Part part = Part::rows;
  int position = 0;  ///< Of a digit of `sum` or `squares`.

  auto operator<=>(const LaneId&) const = default;
};

/// The cells that occur, in key order. Each has a code for each of some axes, and then its lanes.
/// One without lanes holds the distinct values of its last axis.
struct Cuboid {
  Mask axes = 0;
  std::vector<LaneId> lanes;
  keyed::Pieces pieces;

  Index cells() const { return keyed::size_of(pieces); }
  int columns() const { return std::popcount(axes) + static_cast<int>(lanes.size()); }
  Index bytes() const;

  /// `keyed::absent` if it has none.
  int column_of(const LaneId& lane) const;

  keyed::Lookup codes_of(int axis) const { return {{rank_in(axes, axis)}}; }
};

/// Looks a column's codes up in a table.
inline keyed::Term translated(int column, std::span<const Integer> table) {
  return {column, keyed::absent, {.map = keyed::Map::table, .table = table.data(), .table_size = std::ssize(table)}};
}

/// Lanes with their names.
struct LaneList {
  std::vector<LaneId> ids;
  std::vector<keyed::Lane> lanes;

  int add(const LaneId& id, const keyed::Lane& lane);

  /// Adds a minimum or maximum, which is over the items whose `guard` is nonzero and is counted by a lane.
  void add_extreme(const LaneId& id, int source, int guard, int counted_by);

  /// Adds the digits of a sum from `lowest` up, and one above them to carry into.
  void add_digits(const LaneId& lowest, std::span<const keyed::Term> digits);
};

/// How one cuboid goes into another.
struct Reading {
  const Cuboid* cuboid;
  std::vector<keyed::Condition> filter{};
  std::vector<keyed::Lookup> key{};
};

struct Target {
  Mask axes = 0;
  std::vector<Index> sizes{};  ///< The number of codes of each of those.

  /// The Kept flags that are wanted of each measure. Without a value, the result has no lanes.
  std::optional<std::vector<int>> kept{};

  std::vector<keyed::KeyField> key() const;
};

Cuboid regroup(keyed::Workspace& workspace, const Target& target, std::span<const Reading> readings);

/// Reads a cuboid's own codes for some of its axes.
Reading projection(const Cuboid& cuboid, Mask axes);

/// Reads a base through a table of new codes for each axis.
template <class TableOf>
Reading recoded(const Cuboid& base, const TableOf& table_of) {
  Reading reading{&base};
  for (const int axis : members_of(base.axes))
    reading.key.push_back({translated(rank_in(base.axes, axis), table_of(axis))});
  return reading;
}

}  // namespace orefold::cube
