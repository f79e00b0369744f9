#pragma once

// A quantile is selected from pairs of a group and a value, each with its number of rows.

#include "cube/cursor.hpp"
#include "cube/lookups.hpp"
#include "cube/sql/query.hpp"

namespace orefold::cube {

/// Finds each group's values at the ranks that some quantiles need.
///
/// Many pairs are not all sorted. As in a radix selection, a first reduction counts each group's rows by the high bits
/// of the values' codes, and a second takes only the pairs whose high bits hold a wanted rank.
class QuantileSelection {
 public:
  /// The last axis of `pairs` has the values' codes, of which `null_code` is NULL's.
  QuantileSelection(keyed::Workspace& workspace, const CuboidSpec& pairs, std::vector<CuboidView> views,
                    Index null_code, std::span<const sql::Aggregate* const> quantiles);

  /// Returns a view of the result, on the host. Its lanes are a group's number of values, and then for each quantile
  /// the codes of the values below and above it.
  Cuboid cuboid() const;

 private:
  /// A run is the pairs of one group within a piece, other than NULL's.
  struct Run {
    Index first_cell = 0;
    Index rows = 0;
    Index group = 0;
    Index rows_before = 0;
  };

  struct PieceRuns {
    std::vector<Run> runs;
    std::vector<Integer> keys;  // They are [run][key].
    Reservation memory;
  };

  /// Describes the pair that holds a rank. `rank` counts within that pair's rows.
  struct Found {
    Integer code = 0;
    Index rows = 0;
    Index rank = 0;
    Index lane = 0;
  };

  Index lanes() const { return 2 * std::ssize(quantiles_); }
  bool has_key(Index group, const Integer* key) const;

  void select(keyed::Workspace& workspace, const Cuboid& pairs, Index null_code);
  PieceRuns runs_in(keyed::Workspace& workspace, const keyed::Piece& piece, Index null_code) const;
  void add_groups(Budget& budget, std::span<const PieceRuns> pieces);
  void place_runs(std::span<PieceRuns> pieces) const;
  void select_in_run(std::span<const keyed::Column> cells, const Run& run, std::span<Found> found) const;
  void keep_selection(Index group, std::span<Found> found);
  std::vector<Integer> narrow(keyed::Workspace& workspace, CuboidSpec pairs, std::span<CuboidView> views,
                              Index null_code, int shift);

  Mask axes_;
  int keys_;
  std::span<const sql::Aggregate* const> quantiles_;
  std::vector<std::vector<Integer>> columns_;  // They are the groups' keys, and then the lanes.
  std::vector<Index> ranks_;  // They are [group][code lane], among the pairs that are still to be read.
  Reservation memory_;
};

/// Computes a quantile from the lanes that a selection gives it. `number` is its position among that one's quantiles.
class QuantileFinaliser {
 public:
  QuantileFinaliser(const Cuboid& cuboid, const sql::Aggregate& quantile, int number, const GroupKey& values)
      : quantile_(quantile), count_(cuboid.column_of({})), lower_(count_ + 1 + 2 * number), values_(values) {}

  Value of(Cell cell) const;

 private:
  const sql::Aggregate& quantile_;
  int count_;
  int lower_;
  const GroupKey& values_;
};

}  // namespace orefold::cube
