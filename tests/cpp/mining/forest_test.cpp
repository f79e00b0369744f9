#include "orefold/forest.hpp"

#include "mining/supervised_sample.hpp"

namespace orefold::testing {
namespace {

/// Follows the public description of a regression tree with no categories.
double mean_by_definition(const tree::Model& model, std::span<const double> row) {
  std::int32_t node = 0;
  while (model.columns[node] >= 0) {
    const double value = row[model.columns[node]];
    const bool goes_left = std::isnan(value) ? model.missing_goes_left[node] != 0 : value <= model.thresholds[node];
    node = goes_left ? model.left[node] : model.right[node];
  }
  return model.means[node];
}

void expect_same_forest(const forest::Model& one, const forest::Model& other) {
  ASSERT_EQ(one.trees.size(), other.trees.size());
  for (std::size_t number = 0; number < one.trees.size(); ++number) {
    EXPECT_GT(one.trees[number].columns.size(), 100);
    EXPECT_TRUE(one.trees[number].columns == other.trees[number].columns);
    EXPECT_TRUE(one.trees[number].thresholds == other.trees[number].thresholds);
    EXPECT_TRUE(one.trees[number].weights == other.trees[number].weights);
    EXPECT_TRUE(one.trees[number].impurities == other.trees[number].impurities);
  }
}

using Forests = OnDevice;
OREFOLD_ON_EACH_DEVICE(Forests);

TEST_P(Forests, AreThoseOfOneThread) {
  const SupervisedSample sample;
  const forest::Options options{.tree = {.classes = 3}, .n_estimators = 3};
  Data alone(sample.matrix(), {"cpu", 1});
  Data data(sample.matrix(), config());
  expect_same_forest(forest::fit(data, sample.labels, options), forest::fit(alone, sample.labels, options));
  expect_same_forest(forest::fit(data, sample.targets, options), forest::fit(alone, sample.targets, options));
}

TEST_P(Forests, PredictTheMeanOfTheirTreesForManyRowsAndForOne) {
  const SupervisedSample sample;
  Data data(sample.matrix(), config());
  const forest::Model model = forest::fit(data, sample.targets, {.tree = {.max_depth = 6}, .n_estimators = 2});
  const forest::Predictor predictor(model);
  const std::vector<double> predicted = predictor.predict(data);
  const std::vector<double> reasons = forest::shap_values(model, data);
  for (Index number = 0; number < sample_rows; ++number) {
    const auto row = sample.row(number);
    const double expected = (mean_by_definition(model.trees[0], row) + mean_by_definition(model.trees[1], row)) / 2;
    double one = 0;
    predictor.predict(row, {&one, 1});
    ASSERT_EQ(predicted[number], expected);
    ASSERT_EQ(one, expected);
    for (const double reason : std::span(reasons).subspan(number * (sample_columns + 1), sample_columns + 1))
      one -= reason;
    ASSERT_NEAR(one, 0, 1e-9);
  }
}

TEST_P(Forests, ASingleRegressionTreeLearnsItsTargets) {
  const SupervisedSample sample;
  Data data(sample.matrix(), config());
  EXPECT_TRUE(tree::predict_values(tree::fit(data, sample.targets, {.max_features = 2}), data) == sample.targets);
}

TEST(ForestInput, RefusesBadOptionsAndModels) {
  const SupervisedSample sample;
  Data data(sample.matrix(), {"cpu"});
  EXPECT_TRUE(throws<InputError>([&] { forest::fit(data, sample.targets, {.max_samples = 9}); }, "max_samples"));
  EXPECT_TRUE(throws<InputError>([&] { forest::fit(data, sample.targets, {.tree = {.max_bins = 256}}); }, "max_bins"));
  forest::Model model = forest::fit(data, sample.targets, {.tree = {.max_depth = 2}, .n_estimators = 2});
  EXPECT_TRUE(throws<InputError>([&] { tree::predict(model.trees[0], data); }, "no classes"));
  model.trees[1].thresholds[0] = NAN;
  EXPECT_TRUE(throws<InputError>([&] { forest::Predictor{model}; }, "do not make a tree"));
  EXPECT_TRUE(throws<InputError>([&] { forest::Predictor{forest::Model{}}; }, "at least one tree"));
}

}  // namespace
}  // namespace orefold::testing
