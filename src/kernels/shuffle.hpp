#pragma once

// These random orders take no memory, and are the same on every device.

#include "core/random.hpp"

namespace orefold {

/// A permutation of the numbers below `count`. The default leaves every number as it is.
struct Shuffle {
  static constexpr int rounds = 4;

  Index count = 0;
  int bits = 0;
  std::uint64_t keys[rounds]{};

  /// Fewer than six bits mix less well, but spare a small count many repeats.
  OREFOLD_SHARED static Shuffle of(Index count, RandomStream random, int least_bits = 6) {
    Shuffle shuffle{count, least_bits};
    while (Index{1} << shuffle.bits < count) ++shuffle.bits;
    for (Index round = 0; round < rounds; ++round) shuffle.keys[round] = random.bits(round);
    return shuffle;
  }

  /// Each round permutes the numbers below 2^bits. Repeating them until the result is in range permutes those in it.
  OREFOLD_SHARED Index operator()(Index number) const {
    if (bits == 0) return number;
    const std::uint64_t mask = (std::uint64_t{1} << bits) - 1;
    auto mixed = static_cast<std::uint64_t>(number);
    do {
      for (const std::uint64_t key : keys) {
        mixed = (mixed * (key | 1) + (key >> 32)) & mask;
        mixed ^= mixed >> bits / 2;
      }
    } while (static_cast<Index>(mixed) >= count);
    return static_cast<Index>(mixed);
  }
};

/// An order of rows that reads well from a disk. Pieces of 2^piece_bits neighbouring rows are permuted, and the rows in
/// a window of that sequence are then shuffled. The default is the stored order.
struct RowOrder {
  int piece_bits = 0;
  Index whole_pieces = 0;
  Shuffle slots{};  ///< This maps each slot to a whole piece. The order uses `pieces` slots, from `first_slot` on.
  Index first_slot = 0;
  Index pieces = 0;
  Shuffle turns{};  ///< This permutes those slots.

  Index window_start = 0;
  Shuffle within{};  ///< This permutes the rows of the window.

  /// Returns the row at a position of the sequence. A last piece that is short comes last.
  OREFOLD_SHARED Index row_at(Index position) const {
    const Index turn = position >> piece_bits;
    const Index piece = turn < pieces ? slots(first_slot + turns(turn)) : turn - pieces + whole_pieces;
    return ((piece - turn) << piece_bits) + position;
  }

  /// Returns the row that has this number in the window.
  OREFOLD_SHARED Index operator()(Index number) const { return row_at(window_start + within(number)); }
};

}  // namespace orefold
