#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <span>
#include <vector>

#include "orefold/classes.hpp"

namespace orefold::mixture {

/// Covariances have the shapes [component][feature][feature], [feature][feature], [component][feature] and [component].
enum class Covariance : std::uint8_t { full, tied, diagonal, spherical };

/// The initialisation method. Rows first go to the nearest of the centres that k-means finds, that k-means++ draws, or
/// that are random rows. With `random`, they get random responsibilities.
enum class Start : std::uint8_t { kmeans, plus_plus, random_rows, random };

struct Options {
  int components = 1;  ///< With 0, the fit takes the number with the lowest BIC, up to `max_components`.
  int max_components = 50;
  Covariance covariance = Covariance::full;
  double tolerance = 1e-3;       ///< The fit stops once the mean log-likelihood changes by less.
  double regularisation = 1e-6;  ///< This is added to every variance.
  int max_iterations = 100;
  int restarts = 1;
  Start start = Start::kmeans;
  std::uint64_t seed = 0;
  FeatureOptions features{};

  // Each of these that is given replaces that part of the start. The means are in the data's units.
  std::vector<double> weights{};
  std::vector<double> means{};
  std::vector<double> precisions{};

  /// To resume an earlier fit, set this to the last of its lower bounds.
  double earlier_bound = -std::numeric_limits<double>::infinity();

  /// The fit calls this on the caller's thread after each iteration, counted from 1 in each start. It may throw.
  std::function<void(std::int64_t iteration, double lower_bound)> on_iteration{};
};

/// A Gaussian mixture. Its parameters describe the encoded features, and are standardised if those are.
struct Model {
  std::int64_t columns = 0;
  Features features;
  Covariance covariance = Covariance::full;
  std::vector<double> weights;
  std::vector<double> means;
  std::vector<double> covariances;
  /// These have the covariances' shape. Each is an upper triangular U whose U U' is the precision.
  std::vector<double> factors;

  /// The fit added this to every variance. In a row's likelihood, an unknown category counts as an indicator of its own
  /// that has mean 0 and this variance, or the least of its column's indicators if that is lower or this is 0.
  double regularisation = 0;
};

/// A fitted model, and how the fit went.
struct Fit {
  Model model;
  bool converged = false;
  std::vector<double> lower_bounds;  ///< Each is the mean log-likelihood at the start of an iteration.
  /// If the fit chose the number, these are for 1, 2, ... components. A skipped number's is infinite.
  std::vector<double> bics;
};

/// Fits by expectation-maximisation. `weights` is empty, or has one entry per row.
Fit fit(const Matrix& rows, const Options& options, const Config& config = {}, std::span<const double> weights = {});
Fit fit(Data& data, const Options& options);

std::vector<std::int32_t> predict(const Model& model, Data& data);
Posterior posterior(const Model& model, Data& data);

}  // namespace orefold::mixture
