#pragma once

#include "core/random.hpp"

namespace orefold {

/// Draws each row a Poisson number of times, which is what sampling with replacement tends to (Oza and Russell, 2001).
/// A row's draws depend only on its number in the whole dataset.
struct Bootstrap {
  static constexpr int count_bits = 5;
  static constexpr double most_rate = 8;

  RandomStream draws{};
  double rate = 0;  ///< This is the mean number of draws of a row. With 0, every row is taken once.
  double chance_of_none = 0;

  static Bootstrap of(RandomStream draws, double rate) { return {draws, rate, portable_exp(-rate, -most_rate)}; }

  OREFOLD_SHARED bool leaves_out(Index row) const { return draws.uniform(row) < chance_of_none; }

  OREFOLD_SHARED Index count(Index row) const {
    if (rate == 0) return 1;
    const double draw = draws.uniform(row);
    double chance = chance_of_none;
    double below = chance;
    Index count = 0;
    // The first steps are taken in any case, since a branch on the draw would often be mispredicted.
    for (Index step = 1; step < 1 << count_bits && (step <= 4 || draw >= below); ++step) {
      count += draw >= below ? 1 : 0;
      chance *= rate / static_cast<double>(step);
      below += chance;
    }
    return count;
  }

  static void fields(auto& self, auto&& visit) {
    visit("draws", self.draws);
    visit("rate", self.rate);
    visit("chance_of_none", self.chance_of_none);
  }
};

}  // namespace orefold
