#pragma once

#include <limits>

#include "core/shared.hpp"

namespace orefold {

/// A row number with a sort key, such as a squared distance. The lower row number comes first in a tie.
struct KeyedRow {
  double key;
  Index row;

  OREFOLD_SHARED bool operator<(const KeyedRow& other) const {
    return key < other.key || (key == other.key && row < other.row);
  }
};

/// This is the key of a row that must not be chosen.
inline constexpr double never = std::numeric_limits<double>::infinity();

/// Returns the entry that pads a list with too few rows. It comes after every row that may be chosen.
OREFOLD_SHARED KeyedRow no_entry() {
  return {never, -1};
}

}  // namespace orefold
