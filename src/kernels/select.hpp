#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "core/shared.hpp"

namespace orefold {

/// Calls `use(index)`, in order, for each index below `count` at which `test` holds.
///
/// The tests of 64 indices become a mask first. They then run in vectors, an unpredictable test costs no mispredicted
/// branch, and no store's address waits for one, which stalls every later load where speculation past stores is off.
template <class Test, class Use>
void for_each_where(Index count, Test test, Use use) {
  constexpr Index run = 64;
  for (Index first = 0; first < count; first += run) {
    std::array<std::uint8_t, run> flags{};
    const Index length = std::min(run, count - first);
    for (Index index = 0; index < length; ++index) flags[index] = test(first + index) ? 1 : 0;
    std::uint64_t mask = 0;
    int shift = 0;
    for (const std::uint64_t eight : bits_as<std::array<std::uint64_t, run / 8>>(flags)) {
      mask |= (eight * 0x0102040810204080ULL >> 56) << shift;  // Gathers the low bit of each byte.
      shift += 8;
    }
    for (; mask != 0; mask &= mask - 1) use(first + std::countr_zero(mask));
  }
}

}  // namespace orefold
