#pragma once

#include <compare>

#include "cube/schema.hpp"
#include "engine/keyed/reduce_by_key.hpp"

namespace orefold::cube {

/// Names the part of an aggregate's state that a lane holds. `plus_infinity` and `minus_infinity` count infinities of
/// each sign, and a NaN as both. Files store these numbers.
enum class AggregatePart : std::uint8_t {
  rows,
  count,
  min,
  max,
  sum,
  squares,
  plus_infinity,
  minus_infinity,
  products
};

inline bool has_digits(AggregatePart part) {
  return part == AggregatePart::sum || part == AggregatePart::squares || part == AggregatePart::products;
}

/// The digits of a square of a double lie well within this many positions of zero.
inline constexpr int max_position = 96;

/// Identifies what a lane holds. A measure with no NULL has no `count`, as that equals `rows`.
struct LaneId {
  int measure = -1;
  AggregatePart part = AggregatePart::rows;
  int position = 0;  ///< This tells which digit of a sum it is.

  auto operator<=>(const LaneId&) const = default;
};

/// A roll-up may keep one time by a coarser grain than the dimension's. Each of its cells then has the code of the
/// first member of its period.
struct Coarsening {
  int axis = -1;
  Grain grain = Grain::none;  ///< It is none if the cuboid has all its axes as they are.

  auto operator<=>(const Coarsening&) const = default;
};

/// A cuboid holds the cells that occur for a set of axes, in key order. Each cell has a code for each axis, and then
/// its lanes. One whose last axis is no dimension has that axis's values, with no lane but perhaps the rows.
struct Cuboid {
  Mask axes = 0;
  std::vector<LaneId> lanes;
  keyed::Pieces pieces;
  Coarsening coarsening{};

  Index cells() const { return keyed::size_of(pieces); }
  int columns() const { return std::popcount(axes) + static_cast<int>(lanes.size()); }
  Index bytes() const;

  /// Returns a lane's column, or `keyed::absent` if there is none. A missing `count` gives the column of `rows`.
  int column_of(const LaneId& lane) const;

  keyed::Lookup codes_of(int axis) const { return {{rank_in(axes, axis)}}; }
};

/// Returns the dimensions of a cuboid as they are declared in a roll-up.
std::vector<std::string> declarations_of(const Schema& schema, Mask axes, const Coarsening& coarsening);

/// Returns a term that looks a column's codes up in a table.
inline keyed::Term table_term(int column, std::span<const Integer> table) {
  return {column, keyed::absent, {.map = keyed::Map::table, .table = table.data(), .table_size = std::ssize(table)}};
}

/// Lists lanes together with their ids.
struct LaneList {
  std::vector<LaneId> ids;
  std::vector<keyed::Lane> lanes;

  int add(const LaneId& id, const keyed::Lane& lane);

  /// Adds a minimum or maximum over the items whose `guard` is nonzero. The lane `counted_by` counts those items.
  void add_extreme(const LaneId& id, int source, int guard, int counted_by);

  /// Adds the digits of a sum from `lowest` up, and one above them to carry into.
  void add_digits(const LaneId& lowest, std::span<const keyed::Term> digits);
};

/// A view is a cuboid as the input of `regroup`: a filter on its cells, and the new key of each.
struct CuboidView {
  const Cuboid* cuboid;
  std::vector<keyed::Condition> filter{};
  std::vector<keyed::Lookup> key{};
};

/// Describes the cuboid that `regroup` is to make.
struct CuboidSpec {
  Mask axes = 0;
  std::vector<Index> sizes{};  ///< Each of those axes has this number of codes.

  /// These are the `KeptFlags` that are wanted of each measure. Without a value, the result has no lanes.
  std::optional<std::vector<int>> kept{};

  std::vector<keyed::KeyField> key() const;
};

/// Aggregates the cells of some views into one cuboid.
Cuboid regroup(keyed::Workspace& workspace, const CuboidSpec& target, std::span<const CuboidView> views);

/// Returns a view whose key is the cuboid's own codes for some of its axes.
CuboidView projection(const Cuboid& cuboid, Mask axes);

/// Returns a view of some of a cuboid's axes, through a table of new codes for each.
template <class TableOf>
CuboidView recoded(const Cuboid& cuboid, Mask axes, const TableOf& table_of) {
  CuboidView view{&cuboid};
  for (const int axis : members_of(axes)) view.key.push_back({table_term(rank_in(cuboid.axes, axis), table_of(axis))});
  return view;
}

}  // namespace orefold::cube
