#pragma once

// One round of reduce_by_key: as many items as fit in memory together.

#include "engine/keyed/reduce_by_key.hpp"

namespace orefold::keyed {

struct Slice {
  const Input* input;
  const Piece* piece;
  Index first;
  Index count;
};

/// Where the key and the sources of some slices lie in their records.
struct RecordLayout {
  RecordLayout(const Grouping& grouping, std::span<const Slice> slices);

  Column key_of(Records records) const { return records.field(0, key_bits); }
  std::vector<Column> sources_of(Records records) const;

  int key_bits = 0;
  std::vector<Extent> sources;
  int width = 1;
  Index items = 0;
  bool is_filtered = false;
};

struct SortedPiece {
  Piece piece;
  std::vector<Word> first_key;  ///< The most significant word first.
  std::vector<Word> last_key;
};

using Run = std::vector<SortedPiece>;

/// Whether the keys are so few that an array of them all beats sorting.
bool is_dense(const Workspace& workspace, const Grouping& grouping, const RecordLayout& layout);

/// The result has pieces of at most `piece_size` items.
Run reduce_round(Workspace& workspace, const Grouping& grouping, std::span<const Slice> slices, Index piece_size);

/// Plain results: a record for each key, and then each lane's array.
struct Totals {
  Totals(Budget& budget, Index count, int width, const Grouping& grouping);

  Integer* lane(Index number) const { return lanes.data<Integer>() + number * count; }

  Index count;
  Buffer key_words;
  Records keys;
  Buffer lanes;
};

Totals reduce_densely(Workspace& workspace, const Grouping& grouping, const RecordLayout& layout,
                      std::span<const Scan> scans);

/// What a key's totals take while they are made and compressed.
inline Index totals_bytes(const Grouping& grouping, const RecordLayout& layout) {
  return 8 * (2 * layout.width + 2 * std::ssize(grouping.lanes) + 1);
}

/// As the top digit of a sum is, until the others carry into it.
inline bool is_all_zeros(const Lane& lane) {
  return lane.term.column == absent && lane.term.values.column.base == 0;
}

inline Buffer allocate_records(Budget& budget, Index count, int width) {
  return budget.allocate(8 * (count * width + 1), "sorting");
}

}  // namespace orefold::keyed
