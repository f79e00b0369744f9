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

/// Moves the items for which `is_first(item)` holds to the front, on all threads, and returns their number. Each thread
/// partitions some pieces, and then the runs that lie on the wrong side are swapped. Only those runs keep their order.
template <class T, class IsFirst>
Index partition_by(Context& context, std::span<T> items, T* spare, const IsFirst& is_first) {
  constexpr Index length = 1 << 13;
  const Index pieces = divide_up(std::ssize(items), length);
  const auto end_of = [&](Index piece) { return std::min((piece + 1) * length, std::ssize(items)); };
  std::vector<Index> firsts(pieces);
  context.run(pieces, context.workers_for(std::ssize(items) / length), [&](Index piece, int worker) {
    T* room = spare + worker * length;  // A worker reuses its room, which so stays in its cache.
    firsts[piece] = stable_partition_by(items.subspan(piece * length, end_of(piece) - piece * length), room, is_first);
  });
  const Index total = std::reduce(firsts.begin(), firsts.end());
  std::vector<std::pair<std::span<T>, T*>> swaps;
  std::span<T> late;
  for (Index early = 0, next = total / length; early * length < total; ++early) {
    const Index end = std::min(end_of(early), total);
    for (Index at = early * length + firsts[early]; at < end;) {
      for (; late.empty(); ++next) {
        const Index start = std::max(next * length, total);
        late = items.subspan(start, std::max<Index>(next * length + firsts[next] - start, 0));
      }
      const Index count = std::min(end - at, std::ssize(late));
      swaps.emplace_back(late.first(count), &items[at]);
      late = late.subspan(count);
      at += count;
    }
  }
  context.run(std::ssize(swaps), [&](Index number, int /*worker*/) {
    std::swap_ranges(swaps[number].first.begin(), swaps[number].first.end(), swaps[number].second);
  });
  return total;
}

}  // namespace orefold
