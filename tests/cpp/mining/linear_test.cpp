#include "orefold/linear.hpp"

#include <cmath>

#include "core/random.hpp"
#include "support.hpp"

namespace orefold::testing {
namespace {

/// Test rows that are wider than one tile of a product. The last column holds the codes 0 to 2.
struct WideSample {
  static constexpr Index rows = 301;
  static constexpr Index columns = 70;
  std::vector<float> values;

  WideSample() {
    values.reserve(rows * columns);
    for (Index at = 0; at < rows * columns; ++at) {
      const double value = 3 * RandomStream{}.uniform(at);
      values.push_back(static_cast<float>(at % columns == columns - 1 ? std::floor(value) : value));
    }
  }

  double at(Index row, Index column) const { return values[row * columns + column]; }
  Matrix matrix() const { return row_major(values.data(), rows, columns); }
};

using LinearModels = OnDevice;
OREFOLD_ON_EACH_DEVICE(LinearModels);

TEST_P(LinearModels, LeastSquaresFindAnExactLine) {
  const WideSample sample;
  std::vector<double> targets(WideSample::rows);
  for (Index row = 0; row < WideSample::rows; ++row) targets[row] = 5 + 2 * sample.at(row, 0) - sample.at(row, 66);
  Data data(sample.matrix(), config());
  const linear::Model model = linear::fit_least_squares(data, targets).model;
  EXPECT_NEAR(model.intercepts[0], 5, 1e-10);
  EXPECT_NEAR(model.coefficients[66], -1, 1e-10);
  EXPECT_NEAR(linear::scores(model, data).back(), targets.back(), 1e-10);
}

TEST_P(LinearModels, LogisticFitsHaveNoSlopeLeft) {
  const WideSample sample;
  Data data(sample.matrix(), config());
  for (const int classes : {2, 3}) {
    std::vector<Label> labels(WideSample::rows);
    for (Index row = 0; row < WideSample::rows; ++row) labels[row] = static_cast<Label>(row % classes);
    linear::LogisticOptions options{.classes = classes, .alpha = 100, .tolerance = 1e-9};
    options.features.categories.resize(WideSample::columns);
    options.features.categories.back() = 3;
    const linear::Model model = linear::fit_logistic(data, labels, options).model;
    const std::vector<double> probabilities = linear::probabilities(model, data);
    double slope = options.alpha * model.coefficients.back();
    for (Index row = 0; row < WideSample::rows; ++row) {
      if (sample.at(row, WideSample::columns - 1) == 2)
        slope += probabilities[(row + 1) * classes - 1] - (labels[row] == classes - 1 ? 1 : 0);
    }
    EXPECT_NEAR(slope, 0, 1e-6);
  }
}

TEST_P(LinearModels, ComponentsGiveScoresOfTheirVariance) {
  const WideSample sample;
  Data data(sample.matrix(), config());
  for (const auto method : {linear::Decomposer::covariance, linear::Decomposer::randomized}) {
    const linear::Components found = linear::fit_components(data, {.components = 2, .method = method, .iterations = 1});
    const std::vector<double> scores = linear::scores(found.model, data);
    double squares = 0;
    for (Index row = 0; row < WideSample::rows; ++row) squares += scores[2 * row] * scores[2 * row];
    EXPECT_NEAR(squares / WideSample::rows, found.variances[0], 1e-10);
  }
}

}  // namespace
}  // namespace orefold::testing
