#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "orefold/classes.hpp"

namespace orefold::latent {

struct Options {
  int classes = 0;  ///< 0: the number with the lowest BIC, up to `max_classes`.
  int max_classes = 20;
  Categories categories{};
  double prior_strength = 1;  ///< How many rows each prior is worth.
  double tolerance = 1e-4;    ///< On the change of the lower bound.
  int max_iterations = 200;
  int restarts = 3;
  std::uint64_t seed = 0;
};

struct Fit {
  ClassModel model;  ///< The largest class first.
  bool converged = false;
  std::vector<double> lower_bounds;  ///< At the start of each iteration: the log-likelihood and log-prior, per row.
  std::vector<double> bics;          ///< If the number was chosen: for 1, 2, ... classes; infinite if skipped.
};

/// Finds classes by expectation-maximisation. `weights` is empty, or has one entry per row.
Fit fit(const Matrix& rows, const Options& options, const Config& config = {}, std::span<const double> weights = {});
Fit fit(Data& data, const Options& options);

}  // namespace orefold::latent
