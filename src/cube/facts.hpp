#pragma once

#include "cube/dictionary.hpp"
#include "cube/input.hpp"
#include "engine/keyed/workspace.hpp"

namespace orefold::cube {

/// Rows as pieces, read once. The fields are the schema's axes and then its measures. Each has two columns: ordinals,
/// and whether they are valid. An invalid row repeats a valid ordinal of its piece, if that has one.
struct Facts {
  struct Words {
    Interner interner;  ///< For text, an ordinal is a number of this.
    Reservation memory;
  };

  static int ordinals_of(Index field) { return static_cast<int>(2 * field); }
  static int validity_of(Index field) { return static_cast<int>(2 * field + 1); }

  keyed::Pieces pieces;
  std::vector<Words> words;  ///< For each axis.
};

/// The workspace must be where the input is. Arrays stay in place, unless `for_gpu` is to take them
/// from the host. It also makes the pieces larger.
Facts read_facts(keyed::Workspace& workspace, const Schema& schema, Input& input, bool for_gpu);

}  // namespace orefold::cube
