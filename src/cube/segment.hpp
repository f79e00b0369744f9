#pragma once

#include "cube/cuboid.hpp"
#include "cube/dictionary.hpp"

namespace orefold::cube {

struct Facts;

/// Some batches of rows, aggregated. It never changes, and has dictionaries and roll-ups of its own.
struct Segment {
  Word id = 0;  ///< Random. It names the file.
  Index rows = 0;
  std::vector<SharedDictionary> dictionaries;  ///< For each axis.
  Texts batch_ids;                             ///< In order.

  /// The bases come first: every dimension with the aggregates, and then with each other axis. Roll-ups follow.
  std::vector<Cuboid> cuboids;

  bool has_batch(std::string_view id) const;

  /// The smallest that has these axes, and the aggregates if they are needed.
  const Cuboid& covering(Mask axes, bool needs_lanes) const;
};

using SharedSegment = std::shared_ptr<const Segment>;

inline Index base_count(const Schema& schema) {
  return 1 + std::ssize(schema.axes) - schema.dimensions;
}

inline Mask base_axes(const Schema& schema, Index base) {
  return schema.all_dimensions() | (base > 0 ? bit(schema.dimensions + base - 1) : 0);
}

/// A segment's cuboid of these axes. It has the aggregates unless one of them is no dimension.
Target target_in(const Schema& schema, const Segment& segment, Mask axes);

/// Adds the roll-ups to a segment that has its bases, and gives it an id.
SharedSegment complete(keyed::Workspace& workspace, const Schema& schema, Segment segment);

/// The bases alone.
Segment build_segment(keyed::Workspace& workspace, const Schema& schema, Facts facts);

/// The bases alone.
Segment merge_bases(keyed::Workspace& workspace, const Schema& schema, std::span<const SharedSegment> segments);

SharedSegment merge_segments(keyed::Workspace& workspace, const Schema& schema,
                             std::span<const SharedSegment> segments);

/// The `rows` rows that pass the filter which `filter_for` gives for a cuboid. Members that no longer occur are gone.
SharedSegment filter_segment(keyed::Workspace& workspace, const Schema& schema, const Segment& segment, Index rows,
                             const std::function<std::vector<keyed::Condition>(const Cuboid&)>& filter_for);

/// The segments that should be merged next, of which there are none or many: those of a size tier that is full.
std::vector<SharedSegment> full_tier(std::span<const SharedSegment> segments);

/// Sets of axes that are worth aggregating a base of `cells` cells to, given the number of members of each dimension.
/// Each of them would also hold another axis of `values` members.
std::vector<Mask> choose_rollups(std::span<const Index> members, Index values, Index cells);

/// For each of some columns, which values within its extent occur in some pieces.
struct Presence {
  int column;
  int guard;  ///< Pieces where this column is all zeros are left out.
  keyed::Extent extent;
  std::vector<std::uint8_t> flags{};
};

void find_present(keyed::Workspace& workspace, std::span<const keyed::Piece> pieces, std::span<Presence> columns);

}  // namespace orefold::cube
