#include "orefold/ensemble.hpp"

#include <algorithm>
#include <numeric>

#include "mining/supervised_sample.hpp"

namespace orefold::testing {
namespace {

/// Follows the public description of a model with one output and no categories.
double margin_by_definition(const ensemble::Model& model, std::span<const double> row) {
  double margin = model.baseline[0];
  for (const Index root : std::span(model.tree_starts).first(model.tree_starts.size() - 1)) {
    Index node = root;
    while (model.columns[node] >= 0) {
      const Index column = model.columns[node];
      const auto first = model.edges.begin() + model.edge_starts[column];
      const auto last = model.edges.begin() + model.edge_starts[column + 1];
      const Index bin = std::isnan(row[column]) ? last - first + 1 : std::lower_bound(first, last, row[column]) - first;
      const bool goes_left = (model.left_bins[4 * node + bin / 64] >> (bin % 64) & 1) != 0;
      node = root + model.left[node] + (goes_left ? 0 : 1);
    }
    margin += model.values[node];
  }
  return margin;
}

using BoostedTrees = OnDevice;
OREFOLD_ON_EACH_DEVICE(BoostedTrees);

TEST_P(BoostedTrees, AreThoseOfOneThread) {
  const SupervisedSample sample;
  const ensemble::Options options{.classes = 3, .max_iter = 3, .subsample = 0.7, .early_stopping = true};
  Data alone(sample.matrix(), {"cpu", 1});
  Data data(sample.matrix(), config());
  const ensemble::Model expected = ensemble::fit(alone, sample.labels, options);
  const ensemble::Model found = ensemble::fit(data, sample.labels, options);
  EXPECT_GT(expected.columns.size(), 100);
  EXPECT_TRUE(found.columns == expected.columns);
  EXPECT_TRUE(found.left_bins == expected.left_bins);
  EXPECT_TRUE(found.values == expected.values);
  EXPECT_TRUE(found.validation_losses == expected.validation_losses);
}

TEST_P(BoostedTrees, PredictAndExplainWhatTheModelDescribes) {
  const SupervisedSample sample;
  Data data(sample.matrix(), config());
  const ensemble::Model model =
      ensemble::fit(data, sample.targets, {.loss = ensemble::Loss::absolute_error, .max_iter = 4});
  const ensemble::Predictor predictor(model);
  const std::vector<double> predictions = predictor.predict(data);
  const std::vector<double> reasons = predictor.shap_values(data);
  for (Index row = 0; row < sample_rows; ++row) {
    double single = 0;
    predictor.predict(sample.row(row), {&single, 1});
    const auto own = std::span(reasons).subspan(row * (sample_columns + 1), sample_columns + 1);
    ASSERT_EQ(single, margin_by_definition(model, sample.row(row)));
    ASSERT_EQ(predictions[row], single);
    ASSERT_NEAR(std::accumulate(own.begin(), own.end(), 0.0), single, 1e-9);
  }
}

TEST(EnsemblePredictor, RefusesABrokenModelAndARowOfAnotherWidth) {
  const SupervisedSample sample;
  Data data(sample.matrix(), {"cpu", 1});
  ensemble::Model model = ensemble::fit(data, sample.targets, {.loss = ensemble::Loss::squared_error, .max_iter = 1});
  double single = 0;
  EXPECT_THROW(ensemble::Predictor(model).predict(sample.row(0).first(2), {&single, 1}), InputError);
  model.left[0] = 1 << 20;
  EXPECT_THROW(ensemble::Predictor{model}, InputError);
}

}  // namespace
}  // namespace orefold::testing
