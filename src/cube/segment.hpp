#pragma once

#include "cube/cuboid.hpp"
#include "cube/dictionary.hpp"

namespace orefold::cube {

struct Facts;

/// A segment holds the aggregates of some batches of rows. It never changes, and has its own dictionaries and roll-ups.
struct Segment {
  Word id = 0;  ///< It is random, and names the file.
  Index rows = 0;
  std::vector<SharedDictionary> dictionaries{};  ///< Each axis has one.
  Texts batch_ids{};                             ///< They are sorted.
  std::string
      table{};  ///< A segment without rows may hold a lookup table instead, which only the Python package reads.

  std::vector<Cuboid> cuboids{};  ///< The schema's bases come first, and roll-ups follow.

  bool has_batch(std::string_view id) const;

  /// Returns the smallest cuboid that can be rolled up to these axes. The schema must have one. A cuboid that has one
  /// of them by a coarser grain counts only if `suffices` says so.
  const Cuboid& covering(const Schema& schema, Mask axes,
                         const std::function<bool(const Coarsening&)>& suffices = nullptr) const;
};

using SharedSegment = std::shared_ptr<const Segment>;

/// Describes a segment's cuboid of these axes. It has the aggregates only if all of them are dimensions.
CuboidSpec cuboid_spec_in(const Schema& schema, const Segment& segment, Mask axes);

/// Adds the roll-ups to a segment that has its base cuboids, and gives it an id.
SharedSegment finish_segment(keyed::Workspace& workspace, const Schema& schema, Segment segment);

/// Aggregates facts into a segment that has only its base cuboids. A new schema gets its bases here.
Segment build_segment(keyed::Workspace& workspace, Schema& schema, Facts facts);

/// Returns a segment that has no rows, and a lookup table.
Segment table_segment(const Schema& schema, std::string table);

/// Merges segments into one that has only its base cuboids.
Segment merge_bases(keyed::Workspace& workspace, const Schema& schema, std::span<const SharedSegment> segments);

SharedSegment merge_segments(keyed::Workspace& workspace, const Schema& schema,
                             std::span<const SharedSegment> segments);

/// Returns a segment of the `rows` rows that pass the filter which `filter_for` gives for a cuboid. Members that no
/// longer occur are removed.
SharedSegment filter_segment(keyed::Workspace& workspace, const Schema& schema, const Segment& segment, Index rows,
                             const std::function<std::vector<keyed::Condition>(const Cuboid&)>& filter_for);

/// Returns the segments that should be merged next, which are those of a full size tier, or none.
std::vector<SharedSegment> full_tier(std::span<const SharedSegment> segments);

/// Describes a roll-up that a segment is to have.
struct RollupChoice {
  Mask axes = 0;
  Coarsening coarsening{};
};

/// Returns the roll-ups that are worth making from a cuboid of a segment, which has all the dimensions.
std::vector<RollupChoice> choose_rollups(const Schema& schema, const Segment& segment, const Cuboid& cuboid);

/// Has a flag for each value in a column's range. `find_present` sets those of the values that occur in some pieces.
struct Presence {
  int column;
  int guard;  ///< Pieces where this column is all zeros are left out.
  keyed::IntegerRange range;
  std::vector<std::uint8_t> flags{};
};

void find_present(keyed::Workspace& workspace, std::span<const keyed::Piece> pieces, std::span<Presence> columns);

}  // namespace orefold::cube
