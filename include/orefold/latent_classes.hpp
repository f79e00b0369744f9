#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "orefold/classes.hpp"

namespace orefold::latent {

struct Options {
  int classes = 0;  ///< With 0, the fit takes the number with the lowest BIC, up to `max_classes`.
  int max_classes = 20;
  Categories categories{};
  double prior_strength = 1;  ///< Each prior is worth this many rows.
  double tolerance = 1e-4;    ///< The fit stops once the lower bound changes by less.
  int max_iterations = 200;
  int restarts = 3;
  std::uint64_t seed = 0;
};

/// A fitted model, and how the fit went.
struct Fit {
  ClassModel model;  ///< The largest class comes first.
  bool converged = false;
  /// Each is the log-likelihood plus the log-prior, per row, at the start of an iteration.
  std::vector<double> lower_bounds;
  /// If the fit chose the number, these are for 1, 2, ... classes. A skipped number's is infinite.
  std::vector<double> bics;
};

/// Finds classes by expectation-maximisation. `weights` is empty, or has one entry per row.
Fit fit(const Matrix& rows, const Options& options, const Config& config = {}, std::span<const double> weights = {});
Fit fit(Data& data, const Options& options);

}  // namespace orefold::latent
