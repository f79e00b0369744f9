#pragma once

// The engine's verb for grouping: choose items, give each a key, and reduce those that share one, within any limit.

#include "engine/keyed/workspace.hpp"

namespace orefold::keyed {

inline constexpr int absent = -1;

/// Values whose column and guard are named by number. Their table is in host memory that the caller owns.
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

/// A term whose table may be indexed by more columns than its own, as the last axis of an array in row-major order.
struct Lookup {
  struct Axis {
    int column;
    Index next_length;
  };

  Term term{};
  std::vector<Axis> outer{};
};

/// One step of a filter in postfix order: `test`, `both` or `either`.
struct Condition {
  Instruction::Action action = Instruction::Action::test;
  Lookup lookup{};
};

struct Input {
  std::span<const Piece> pieces;
  std::vector<Condition> filter{};
  std::vector<Lookup> key{};
  std::vector<int> sources{};  ///< The columns that the lanes read. An absent one is zeros.
};

struct KeyField {
  int bits = 0;
  Integer least = 0;
};

/// One column of results.
struct Lane {
  Combine combine = Combine::add;
  Term term{};              ///< Its numbers are positions among the sources.
  int counted_by = absent;  ///< For a minimum or maximum: where this lane is zero, it has no meaning.
  bool carries = false;     ///< Whether it is a digit, and the next lane is the digit above.
};

struct Grouping {
  std::vector<KeyField> key;  ///< The most significant first.
  std::vector<Lane> lanes;
};

/// One item for each key that occurs, in key order. Its columns are the key's fields, and then the lanes.
///
/// A small key space is one dense reduction object. Otherwise the items are sorted: all at once if they fit, or else
/// as runs that are merged a key range at a time. With several devices, each reduces its share of the pieces to a run,
/// and the first merges those. A sum must fit in 64 bits, unless its terms are digits that carry.
Pieces reduce_by_key(Workspace& workspace, const Grouping& grouping, std::span<const Input> inputs);

}  // namespace orefold::keyed
