#pragma once

// Restarts, and choosing the number of classes. A Fit has `lower_bounds` and `bics`.

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "core/message.hpp"
#include "orefold/error.hpp"

namespace orefold {

/// BIC takes a weight for a number of rows, and with hardly any it would charge nothing for a class.
inline void require_weight_to_choose(double weight) {
  if (weight >= 2) return;
  throw InputError(message("Choosing the number of classes counts weights as rows, and these add up to ", weight,
                           ". Scale sample_weight to a mean of 1 or more, or give the number."));
}

/// The first of those that end highest. `run(restart)` gives a Fit.
template <class Run>
auto best_of_restarts(int restarts, const Run& run) {
  auto best = run(0);
  for (int restart = 1; restart < restarts && !best.lower_bounds.empty(); ++restart) {
    auto next = run(restart);
    if (next.lower_bounds.back() > best.lower_bounds.back()) best = std::move(next);
  }
  return best;
}

/// Tries 1, 2, ... classes, and keeps the fit with the lowest BIC. One poor start can hide a better number, so it goes
/// on past the best by three, or by a quarter if that is more.
template <class FitWith, class BicOf>
auto best_by_bic(int most, const FitWith& fit_with, const BicOf& bic_of) {
  auto best = fit_with(1);
  std::vector<double> bics{bic_of(best)};
  int chosen = 1;
  for (int count = 2; count <= std::min(most, chosen + std::max(3, chosen / 4)); ++count) {
    auto next = fit_with(count);
    bics.push_back(bic_of(next));
    if (!(bics.back() < bics[chosen - 1])) continue;
    best = std::move(next);
    chosen = count;
  }
  best.bics = std::move(bics);
  return best;
}

}  // namespace orefold
