#pragma once

// This is the engine's GROUP BY. It filters items, gives each a key, and reduces those that share one, within any
// memory limit.

#include <optional>

#include "engine/keyed/workspace.hpp"

namespace orefold::keyed {

inline constexpr int absent = -1;

/// A term is a `Values` whose column and guard are named by number. Its table is in host memory that the caller owns.
struct Term {
  int column = absent;
  int guard = absent;
  Values values{};

  Values bound_to(std::span<const Column> columns) const {
    Values bound = values;
    if (column != absent) bound.column = columns[column];
    if (guard != absent) bound.guard = columns[guard];
    return bound;
  }
};

/// A lookup computes one value of a key or a filter, from a table that one or more columns index. The table is in
/// row-major order: the `outer` terms are its first axes, and the term's own column is its last.
struct Lookup {
  struct OuterTerm {
    Term term;
    Index next_length;
  };

  Term term{};
  std::vector<OuterTerm> outer{};
};

/// A condition is one instruction of a filter in postfix order: `test`, `logical_and` or `logical_or`.
struct Condition {
  Instruction::Action action = Instruction::Action::test;
  Lookup lookup{};
};

/// One input of `reduce_by_key`: its pieces, their filter and key, and the columns that the aggregates read.
struct ReduceInput {
  std::span<const Piece> pieces;
  std::vector<Condition> filter{};
  std::vector<Lookup> key{};
  std::vector<int> sources{};  ///< The lanes read these columns. An absent one reads as zeros.
};

/// A field of the key stores its value less `least`, in `bits` bits.
struct KeyField {
  int bits = 0;
  Integer least = 0;
};

/// A lane is one column of aggregates: a term, and the operation that combines its values.
struct Lane {
  Combine combine = Combine::add;
  Term term{};              ///< Its numbers are positions among the sources.
  int counted_by = absent;  ///< A minimum or maximum has no meaning where the lane of this number is zero.
  bool carries = false;     ///< It is true for a digit, which carries into the next lane.
};

/// Describes the result of `reduce_by_key`: the fields of its key, and its aggregates.
struct Grouping {
  std::vector<KeyField> key;  ///< The most significant field comes first.
  std::vector<Lane> lanes;
};

/// Returns one item for each key that occurs, in key order. Its columns are the key's fields, and then the lanes.
///
/// A small key space is one dense reduction object. Otherwise the items are sorted: all at once if they fit, or else as
/// runs that are merged a key range at a time. With several devices, each reduces its share of the pieces to a run, and
/// the first merges those. A sum must fit in 64 bits, unless its terms are digits that carry.
Pieces reduce_by_key(Workspace& workspace, const Grouping& grouping, std::span<const ReduceInput> inputs);

/// Counts the distinct values below `end` that the key's last field has for each value of its other fields, with a bit
/// for every possible key. The result's columns are those other fields, the count, and the least and greatest value.
///
/// It returns nothing where sorting is better: on a GPU, or if the bitmap would be too large.
std::optional<Pieces> count_distinct_in_bitmap(Workspace& workspace, std::span<const KeyField> key, Integer end,
                                               std::span<const ReduceInput> inputs);

}  // namespace orefold::keyed
