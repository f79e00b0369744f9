// These test mixtures, latent classes and naive Bayes through the public C++ API. The Python tests compare them with
// peers.

#include <cmath>
#include <numeric>

#include "core/portable_math.hpp"
#include "orefold/latent_classes.hpp"
#include "orefold/mixture.hpp"
#include "orefold/naive_bayes.hpp"
#include "support.hpp"

namespace orefold::testing {
namespace {

using Classes = OnDevice;
OREFOLD_ON_EACH_DEVICE(Classes);

TEST(PortableExp, IsCloseToTheLibrarys) {
  for (int step = 0; step < 8000; ++step) {
    const double power = -0.0873 * step;
    EXPECT_NEAR(portable_exp(power, -708.0) / std::exp(power), 1, 1e-15);
    const auto small = static_cast<float>(power / 10);
    EXPECT_NEAR(portable_exp(small, -80.0F) / std::exp(double{small}), 1, 4e-7);
  }
  EXPECT_EQ(portable_exp(-HUGE_VAL, -708.0), 0);
}

/// Even rows lie around 0, and odd rows around 50.
template <class T>
std::vector<T> two_groups(Index rows, Index columns) {
  std::mt19937_64 random(columns);
  std::normal_distribution<double> normal;
  std::vector<T> values(rows * columns);
  for (Index item = 0; item < rows * columns; ++item)
    values[item] = static_cast<T>(item / columns % 2 * 50 + normal(random));
  return values;
}

template <class T>
void expect_the_groups_moments(Index columns, mixture::Covariance covariance, const Config& config) {
  constexpr Index rows = 1100;
  const std::vector<T> values = two_groups<T>(rows, columns);
  Data data(row_major(values.data(), rows, columns), config);
  const mixture::Model model =
      mixture::fit(data, {.components = 2, .covariance = covariance, .regularisation = 0}).model;
  const std::vector<std::int32_t> labels = mixture::predict(model, data);
  ASSERT_NE(labels[0], labels[1]);
  double sum = 0;
  double squares = 0;
  for (Index row = 1; row < rows; row += 2) {
    EXPECT_EQ(labels[row], labels[1]);
    const double value = values[row * columns + columns - 1];
    sum += value;
    squares += value * value;
  }
  const double mean = 2 * sum / rows;
  const Index spreads = std::ssize(model.covariances) / 2;
  EXPECT_NEAR(model.means[(labels[1] + 1) * columns - 1], mean, 1e-5);
  EXPECT_NEAR(model.covariances[(labels[1] + 1) * spreads - 1], 2 * squares / rows - mean * mean, 1e-4);
}

TEST_P(Classes, MixturesFindTheMomentsOfGroupsThatLieApart) {
  for (const Index columns : {1, 9, 93}) {
    for (const auto covariance : {mixture::Covariance::full, mixture::Covariance::diagonal}) {
      expect_the_groups_moments<float>(columns, covariance, config());
      expect_the_groups_moments<double>(columns, covariance, config());
    }
  }
}

TEST_P(Classes, MixturesEncodeCategoriesAndDropRows) {
  constexpr Index rows = 5000;
  std::vector<float> values = two_groups<float>(rows, 2);
  for (Index row = 0; row < rows; ++row) values[2 * row + 1] = static_cast<float>(row % 3);
  values[0] = NAN;
  Data data(row_major(values.data(), rows, 2), config());
  const mixture::Options options{.components = 2,
                                 .covariance = mixture::Covariance::diagonal,
                                 .start = mixture::Start::random,
                                 .features = {{0, 3}, OnMissing::drop, true}};
  const mixture::Model model = mixture::fit(data, options).model;
  EXPECT_EQ(model.means.size(), 8U);
  const Posterior found = mixture::posterior(model, data);
  EXPECT_TRUE(std::isnan(found.log_likelihoods[0]) && std::isnan(found.probabilities[1]));
  EXPECT_NEAR(found.probabilities[2] + found.probabilities[3], 1, 1e-15);
  EXPECT_EQ(mixture::predict(model, data)[0], -1);
}

TEST_P(Classes, LatentClassesAreCountedAndTheSameOnAnyThreads) {
  constexpr Index rows = 4200;
  std::vector<double> values = two_groups<double>(rows, 3);
  for (Index row = 0; row < rows; ++row) values[3 * row + 2] = row % 7 == 0 ? NAN : static_cast<double>(row % 2);
  const Matrix matrix = row_major(values.data(), rows, 3);
  const latent::Options options{.max_classes = 3, .categories = {0, 0, 2}, .max_iterations = 4, .restarts = 1};
  const ClassModel model = latent::fit(matrix, options, config(1)).model;
  ASSERT_EQ(model.priors.size(), 2U);
  EXPECT_NEAR(std::max(model.probabilities[0], model.probabilities[1]), 1800.5 / 1801, 1e-12);
  Data data(matrix, config(3));
  EXPECT_EQ(latent::fit(data, options).model.probabilities, model.probabilities);
  const std::vector<std::int32_t> labels = predict(model, data);
  EXPECT_EQ(std::accumulate(labels.begin(), labels.end(), 0), rows / 2);
}

TEST_P(Classes, NaiveBayesSkipsWhatIsMissing) {
  const std::vector<float> values{1, 0, 3, 0, NAN, 1, 10, 1, 14, NAN, 12, 7};
  const std::vector<std::int32_t> labels{0, 0, 0, 1, 1, 1};
  const bayes::Options options{.categories = {0, 2}, .var_smoothing = 0};
  Data data(row_major(values.data(), 6, 2), config());
  const ClassModel model = bayes::fit(data, labels, options);
  EXPECT_EQ((std::array{model.means[0], model.means[2], model.variances[0], model.variances[2]}),
            (std::array{2.0, 12.0, 1.0, 8.0 / 3}));
  EXPECT_EQ(model.probabilities, (std::vector{3.0 / 5, 2.0 / 5, 1.0 / 3, 2.0 / 3}));
  EXPECT_EQ(predict(model, data), (std::vector{0, 0, 1, 1, 1, 1}));
  EXPECT_NEAR(posterior(model, data).probabilities[4], 0.4 / (0.4 + 2.0 / 3), 1e-13);

  EXPECT_TRUE(throws<InputError>([&] { bayes::fit(data, std::vector{0, 1}, options); }, "2 labels"));
  EXPECT_TRUE(throws<InputError>([&] { bayes::fit(data, std::vector{0, 1, 2, 0, 0, 0}, options); }, "label 2"));
}

TEST_P(Classes, NaiveBayesCountsWithWeights) {
  const std::vector<double> counts{3, 0, 1, 1, 0, 2};
  const Matrix matrix = row_major(counts.data(), 3, 2);
  const bayes::CountModel model =
      bayes::fit_counts(matrix, std::vector{0, 0, 1}, {.alpha = {0}}, config(), std::vector{1.0, 2.0, 1.0});
  EXPECT_NEAR(std::exp(model.log_priors[0]), 0.75, 1e-14);
  EXPECT_NEAR(std::exp(model.log_probabilities[0]), 5.0 / 7, 1e-14);
  Data data(matrix, config());
  EXPECT_EQ(bayes::predict(model, data), (std::vector{0, 0, 1}));
  EXPECT_EQ(bayes::posterior(model, data).probabilities[0], 1);
}

}  // namespace
}  // namespace orefold::testing
