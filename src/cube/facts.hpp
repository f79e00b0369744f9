#pragma once

#include "cube/dictionary.hpp"
#include "cube/input.hpp"
#include "engine/keyed/workspace.hpp"

namespace orefold::cube {

/// Holds the input's rows as pieces, so that they are read once. The fields are the schema's axes and then its
/// measures. Each has two columns: ordinals, and whether they are valid. An invalid row repeats a valid ordinal of its
/// piece, if that has one, or is zero in the second measure of a pair.
struct Facts {
  /// Holds the distinct texts of one axis.
  struct TextPool {
    Interner interner;  ///< The ordinal of a text is its number here.
    Reservation memory;
  };

  static int ordinals_of(Index field) { return static_cast<int>(2 * field); }
  static int validity_of(Index field) { return static_cast<int>(2 * field + 1); }

  keyed::Pieces pieces;
  std::vector<TextPool> text_pools;  ///< Each axis has one.
};

/// Reads all of the input. The workspace must be where the input is. Arrays stay in place, unless `for_gpu` says that a
/// GPU will take them from the host. That also makes the pieces larger.
Facts read_facts(keyed::Workspace& workspace, const Schema& schema, Input& input, bool for_gpu);

}  // namespace orefold::cube
