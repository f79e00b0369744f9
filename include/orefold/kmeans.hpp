#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "orefold/config.hpp"
#include "orefold/data.hpp"
#include "orefold/features.hpp"
#include "orefold/matrix.hpp"
#include "orefold/metric.hpp"

namespace orefold::kmeans {

/// How the first centres are chosen: by k-means||, the parallel form of k-means++, or as random rows.
enum class Seeding : std::uint8_t { plus_plus, random };

struct Options {
  int clusters = 8;
  Seeding seeding = Seeding::plus_plus;
  std::vector<double> start{};  ///< If given, these row-major centres in the data's units replace seeding.
  int restarts = 1;
  int max_iterations = 300;
  double tolerance = 1e-4;  ///< Bounds the centres' summed squared shift, relative to the mean column variance.
  std::uint64_t seed = 0;
  Metric metric = Metric::euclidean;
  FeatureOptions features{};
};

/// A fitted model, with all that prediction needs.
struct Model {
  std::int64_t columns = 0;
  Metric metric = Metric::euclidean;
  Features features;
  /// The centres are row-major, have a column for each feature, and are standardised if the features are.
  std::vector<double> centres;
};

/// A fitted model, and the statistics of its fit.
struct Fit {
  Model model;
  Scalar precision = Scalar::float64;  ///< The centres are rounded to this: float32 for float32 data.
  int iterations = 0;
  double inertia = 0;
  std::vector<std::int64_t> cluster_sizes;
  std::vector<double> cluster_inertia;
  std::vector<double> shifts;  ///< Has the sum of the centres' squared steps for each iteration.
};

/// Clusters the rows by Lloyd's algorithm. `weights` is empty, or has one entry per row.
Fit fit(const Matrix& rows, const Options& options, const Config& config = {}, std::span<const double> weights = {});
Fit fit(Data& data, const Options& options);

/// Returns the index of each row's nearest centre. The lowest index wins a tie.
std::vector<std::int32_t> predict(const Model& model, const Matrix& rows, const Config& config = {});
std::vector<std::int32_t> predict(const Model& model, Data& data);

}  // namespace orefold::kmeans
