#pragma once

#include <algorithm>
#include <array>
#include <numeric>
#include <span>

#include "core/context.hpp"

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

/// Does the same on all threads. Each partitions some pieces, whose sides are then joined.
template <class T, class IsFirst>
Index stable_partition_by(Context& context, std::span<T> items, T* spare, const IsFirst& is_first) {
  constexpr Index length = 1 << 14;
  const Index pieces = divide_up(std::ssize(items), length);
  const auto piece_of = [&](Index number) {
    return items.subspan(number * length, std::min(length, std::ssize(items) - number * length));
  };
  std::vector<Index> firsts(pieces + 1);
  context.run(pieces, [&](Index number, int /*worker*/) {
    const std::span<T> piece = piece_of(number);
    std::ranges::copy(piece, spare + number * length);
    firsts[number + 1] = stable_partition_by(std::span(spare + number * length, piece.size()), piece.data(), is_first);
  });
  std::partial_sum(firsts.begin(), firsts.end(), firsts.begin());
  context.run(pieces, [&](Index number, int /*worker*/) {
    const T* first = spare + number * length;
    const T* middle = first + (firsts[number + 1] - firsts[number]);
    std::copy(first, middle, items.data() + firsts[number]);
    std::copy(middle, first + piece_of(number).size(),
              items.data() + firsts.back() + (number * length - firsts[number]));
  });
  return firsts.back();
}

}  // namespace orefold
