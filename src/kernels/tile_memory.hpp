#pragma once

#include "core/memory.hpp"

namespace orefold {

/// Returns the most bytes that a worker's tile of rows may take. Rows that are too wide for that skip the filters, and
/// are all measured exactly. The answer is the same in every pass of a call.
inline Index tile_allowance(const Budget& budget) {
  return budget.limit() / 8;
}

}  // namespace orefold
