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

enum class Seeding : std::uint8_t { plus_plus, random };

struct Options {
  int clusters = 8;
  Seeding seeding = Seeding::plus_plus;
  std::vector<double> start{};  ///< Row-major centres in the data's units. If given, they replace seeding.
  int restarts = 1;
  int max_iterations = 300;
  double tolerance = 1e-4;  ///< On the centres' summed squared shift, relative to the mean column variance.
  std::uint64_t seed = 0;
  Metric metric = Metric::euclidean;
  FeatureOptions features{};
};

/// All that prediction needs.
struct Model {
  std::int64_t columns = 0;
  Metric metric = Metric::euclidean;
  Features features;
  std::vector<double> centres;  ///< Row-major, of features, and standardised if they are.
};

struct Fit {
  Model model;
  Scalar precision = Scalar::float64;  ///< The centres are rounded to this: float32 for float32 data.
  int iterations = 0;
  double inertia = 0;
  std::vector<std::int64_t> cluster_sizes;
  std::vector<double> cluster_inertia;
  std::vector<double> shifts;  ///< For each iteration, the sum of the centres' squared steps.
};

/// Clusters the rows by Lloyd's algorithm. `weights` is empty, or has one entry per row.
Fit fit(const Matrix& rows, const Options& options, const Config& config = {}, std::span<const double> weights = {});
Fit fit(Data& data, const Options& options);

/// The index of each row's nearest centre; the lowest index wins a tie.
std::vector<std::int32_t> predict(const Model& model, const Matrix& rows, const Config& config = {});
std::vector<std::int32_t> predict(const Model& model, Data& data);

}  // namespace orefold::kmeans
