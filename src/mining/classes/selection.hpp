#pragma once

// These functions run restarts, and choose the number of classes. A Fit has `lower_bounds` and `bics`.

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "core/message.hpp"
#include "mining/classes/bic_search.hpp"
#include "orefold/error.hpp"

namespace orefold {

/// BIC takes a weight for a number of rows, and with hardly any it would charge nothing for a class.
inline void require_weight_to_choose(double weight) {
  if (weight >= 2) return;
  throw InputError(message("Choosing the number of classes counts weights as rows, and these add up to ", weight,
                           ". Scale sample_weight to a mean of 1 or more, or give the number."));
}

/// Returns the fit with the highest final lower bound, and the first of them in a tie. `run(restart)` returns a Fit.
template <class Run>
auto best_of_restarts(int restarts, const Run& run) {
  auto best = run(0);
  for (int restart = 1; restart < restarts && !best.lower_bounds.empty(); ++restart) {
    auto next = run(restart);
    if (next.lower_bounds.back() > best.lower_bounds.back()) best = std::move(next);
  }
  return best;
}

/// A quick fit to a sample takes this many iterations.
inline constexpr int look_ahead_iterations = 4;

/// A quick fit to a sample needs some rows for each class.
inline int classes_to_look_at(int most, double sampled_rows) {
  return static_cast<int>(std::min<double>(most, sampled_rows / 8));
}

/// Akaike's correction turns the mean log-likelihood of the fitted rows into that to expect of others.
inline double corrected_for_overfit(double mean_log_likelihood, Index free_parameters, double rows) {
  return mean_log_likelihood - static_cast<double>(free_parameters) / rows;
}

/// A fit with one number of classes, and its BIC.
template <class Fit>
struct BicTrial {
  Fit fit{};
  double bic = HUGE_VAL;  ///< It stays infinite if the fit failed.
};

/// Keeps the fit with the lowest BIC. `first` has one class, and `try_with(count)` gives each other Trial. The rest is
/// as for a BicSearch, except that `gain_ahead` takes the best fit.
template <class Fit, class TryWith, class GainAhead>
Fit best_by_bic(BicTrial<Fit> first, const BicSettings& settings, const TryWith& try_with,
                const GainAhead& gain_ahead) {
  Fit best = std::move(first.fit);
  BicSearch search(settings, [&] { return gain_ahead(best); });
  search.record(1, first.bic);
  while (const std::optional<int> count = search.next()) {
    BicTrial<Fit> trial = try_with(*count);
    search.record(*count, trial.bic);
    if (search.best() == *count) best = std::move(trial.fit);
  }
  best.bics = search.bics();
  return best;
}

}  // namespace orefold
