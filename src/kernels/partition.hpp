#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "core/shared.hpp"

namespace orefold {

/// Moves the items for which `is_first(item)` holds to the front, and returns their number. Both sides keep their
/// order, and no branch depends on an item. `spare` has room for all the items.
template <class T, class IsFirst>
Index stable_partition_by(std::span<T> items, T* spare, const IsFirst& is_first) {
  T* front = items.data();
  T* back = spare;
  // All of a batch's sides are found before any item moves, so that their loads overlap.
  std::array<std::uint16_t, 256> sides;
  for (std::span<const T> rest = items; !rest.empty();) {
    const auto batch = rest.first(std::min(rest.size(), sides.size()));
    for (std::size_t at = 0; at < batch.size(); ++at) sides[at] = is_first(batch[at]);
    for (std::size_t at = 0; at < batch.size(); ++at) {
      const T item = batch[at];
      const Index goes_first = sides[at];
      *front = *back = item;
      front += goes_first;
      back += 1 - goes_first;
    }
    rest = rest.subspan(batch.size());
  }
  std::copy(spare, back, front);
  return front - items.data();
}

}  // namespace orefold
