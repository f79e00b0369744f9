#pragma once

// Trees weigh their rows in whole units, and a forest's trees draw them in proportion to those weights.

#include "core/random.hpp"
#include "data/block.hpp"

namespace orefold {

/// Applies RowWeights on either device.
struct RowWeightsView {
  const double* class_weights;  ///< It is null if every row weighs 1.
  int exponent;

  /// No positive weight is rounded to zero.
  OREFOLD_SHARED Index operator()(const Block& block, Index row) const {
    if (class_weights == nullptr) return 1;
    const double given = block.weight(row) * class_weights[block.labels != nullptr ? block.labels[row] : 0];
    return given > 0 ? static_cast<Index>(fmax(rint(ldexp(given, exponent)), 1.0)) : 0;
  }
};

/// Turns a row's weight, times that of its class, into fixed point.
struct RowWeights {
  std::vector<double> class_weights{};
  int exponent = 0;  ///< A weight of 1 is 2^exponent units.

  RowWeightsView view(auto&& place) const { return {place(class_weights), exponent}; }

  static void fields(auto& self, auto&& visit) {
    visit("class_weights", self.class_weights);
    visit("exponent", self.exponent);
  }
};

/// Draws each row a Poisson number of times, which is what sampling with replacement tends to (Oza and Russell, 2001).
/// The draws depend only on the row's weight, and on its number in the whole dataset.
struct Bootstrap {
  /// All the draws together are fewer than the rows times 2 to this power.
  static constexpr int count_bits = 6;
  static constexpr double most_rate = 8;

  RandomStream draws{};
  double rate = 0;        ///< A row of average weight is drawn this often on average. With 0, there are no draws.
  double per_weight = 1;  ///< This is one over the average weight.
  Index unit = 1;         ///< One draw has this weight.
  double chance_of_none = portable_exp(-rate, -most_rate);

  OREFOLD_SHARED Index count(Index row, Index weight) const {
    const double mean = static_cast<double>(weight) * per_weight * rate;
    const double draw = draws.uniform(row);
    // A row so heavy would nearly always be drawn, and its mean is only rounded at random.
    if (mean > most_rate) return static_cast<Index>(mean + draw);
    double chance = mean == rate ? chance_of_none : portable_exp(-mean, -most_rate);
    double below = chance;
    Index count = 0;
    // The first steps are taken in any case, since a branch on the draw would often be mispredicted.
    for (Index step = 1; step < 32 && (step <= 4 || draw >= below); ++step) {
      count += draw >= below ? 1 : 0;
      chance *= mean / static_cast<double>(step);
      below += chance;
    }
    return count;
  }

  /// Returns the weight that a row has in the tree.
  OREFOLD_SHARED Index weigh(Index row, Index weight) const { return rate == 0 ? weight : unit * count(row, weight); }

  static void fields(auto& self, auto&& visit) {
    visit("draws", self.draws);
    visit("rate", self.rate);
    visit("per_weight", self.per_weight);
    visit("unit", self.unit);
    visit("chance_of_none", self.chance_of_none);
  }
};

}  // namespace orefold
