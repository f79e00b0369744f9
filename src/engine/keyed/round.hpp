#pragma once

// A round of reduce_by_key reduces as many items as fit in memory together.

#include "engine/keyed/reduce_by_key.hpp"

namespace orefold::keyed {

/// A slice is a range of the items in one piece of an input.
struct PieceSlice {
  const ReduceInput* input;
  const Piece* piece;
  Index first;
  Index count;
};

/// Returns the pieces of a share that their ranges do not rule out.
std::vector<PieceSlice> slices_of(std::span<const ReduceInput> inputs, DeviceShare share);

/// Tells where the key and the source columns of some slices lie in their records.
struct RecordLayout {
  RecordLayout(const Grouping& grouping, std::span<const PieceSlice> slices);

  Column key_of(Records records) const { return records.field(0, key_bits); }
  std::vector<Column> sources_of(Records records) const;

  int key_bits = 0;
  std::vector<IntegerRange> sources;
  int width = 1;
  Index items = 0;
  bool is_filtered = false;
};

/// Holds a piece whose items are in key order, with its first and last key.
struct SortedPiece {
  Piece piece;
  std::vector<Word> first_key;  ///< The most significant word comes first.
  std::vector<Word> last_key;
};

using SortedRun = std::vector<SortedPiece>;

/// Returns whether the possible keys are so few that an array of them all beats sorting.
bool is_dense(const Workspace& workspace, const Grouping& grouping, const RecordLayout& layout);

/// Reduces the slices in one round. The result has pieces of at most `piece_size` items.
SortedRun reduce_round(Workspace& workspace, const Grouping& grouping, std::span<const PieceSlice> slices,
                       Index piece_size);

/// Holds uncompressed results: a record for each key, and an array for each lane.
struct Totals {
  Totals(Budget& budget, Index count, int width, const Grouping& grouping);

  Integer* lane(Index number) const { return lanes.data<Integer>() + number * count; }

  Index count;
  Buffer key_words;
  Records keys;
  Buffer lanes;
};

Totals reduce_densely(Workspace& workspace, const Grouping& grouping, const RecordLayout& layout,
                      std::span<const ScanTask> scans);

/// Returns the bytes that one key's totals take while they are made and compressed.
inline Index totals_bytes(const Grouping& grouping, const RecordLayout& layout) {
  return 8 * (2 * layout.width + 2 * std::ssize(grouping.lanes) + 1);
}

/// Returns whether a lane has only zeros, as the top digit of a sum has until the others carry into it.
inline bool is_all_zeros(const Lane& lane) {
  return lane.term.column == absent && lane.term.values.column.base == 0;
}

inline Buffer allocate_records(Budget& budget, Index count, int width) {
  return budget.allocate(8 * (count * width + 1), "sorting");
}

}  // namespace orefold::keyed
