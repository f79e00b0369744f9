#include <cmath>

#include "core/require.hpp"
#include "data/entry_source.hpp"
#include "mining/linear/coded_features.hpp"
#include "mining/linear/driver.hpp"
#include "mining/linear/scatter.hpp"

namespace orefold::linear {

Workload scoring_workload(const Model& model) {
  return {1, 1 + std::ssize(model.intercepts)};
}

void check(const Model& model) {
  require_within("The model's number of columns", model.columns, 1, max_sparse_columns);
  const Features& features = model.features;
  const auto count = static_cast<std::size_t>(feature_count(features.categories, model.columns));
  const auto fits = [](const std::vector<double>& values, std::size_t size) {
    return values.size() == size && std::ranges::all_of(values, [](double value) { return std::isfinite(value); });
  };
  const bool is_scaled =
      fits(features.mean, count) && fits(features.scale, count) && std::ranges::min(features.scale) > 0;
  if (!model.intercepts.empty() && fits(model.intercepts, model.intercepts.size()) &&
      fits(model.coefficients, model.intercepts.size() * count) &&
      (model.origin.empty() || fits(model.origin, count)) &&
      (is_scaled || (features.mean.empty() && features.scale.empty())) &&
      fits(features.fill, features.on_missing == OnMissing::mean ? count : 0))
    return;
  throw InputError("The model's coefficients, means and scales must be finite, and fit its columns.");
}

ScorePass prepare_scores(Dataset& data, const Model& model, const AnswerWriter& writer) {
  check(model);
  apply_coded_features(data, model);
  data.context().begin_stage("Predicting", 1);
  return {map_of(model), writer};
}

double mean_squared_scores(Dataset& data, const Model& model) {
  Model with_one = model;
  with_one.intercepts.push_back(1);
  with_one.coefficients.resize(model.coefficients.size() / model.intercepts.size() * with_one.intercepts.size());
  const Points sums = gram_of(data, {prepare_scores(data, with_one, {}).map});
  const Index last = sums.columns - 1;
  if (sums[last][last] == 0) throw InputError("Every row is dropped, or has a weight of zero.");
  double squares = 0;
  for (Index at = 0; at < last; ++at) squares += sums[at][at];
  return squares / sums[last][last];
}

}  // namespace orefold::linear
