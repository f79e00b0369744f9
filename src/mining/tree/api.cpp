#include "engine/given_labels.hpp"
#include "mining/tree/driver.hpp"
#include "mining/tree/prediction.hpp"

namespace orefold::tree {

Model fit(const Matrix& rows, std::span<const std::int32_t> labels, const Options& options, const Config& config,
          std::span<const double> weights) {
  return with_labels({rows, weights, {}}, config, {labels, options.classes}, fit_workload,
                     [&](Dataset& data) { return grow(data, options); });
}

Model fit(Data& data, std::span<const std::int32_t> labels, const Options& options) {
  return with_labels(data, {labels, options.classes}, fit_workload, [&](Dataset& rows) { return grow(rows, options); });
}

Model fit(Data& data, std::span<const double> targets, const Options& options) {
  Options regression = options;
  if (!is_for_targets(options.criterion)) regression.criterion = Criterion::squared_error;
  return with_targets(data, targets, fit_workload, [&](Dataset& rows) { return grow(rows, regression); });
}

std::vector<std::int32_t> predict(const Model& model, Data& data) {
  return ensemble::mapped<std::int32_t>(prepare_prediction(Trees::of({&model, 1}), PredictionKind::label), data);
}

std::vector<double> predict_values(const Model& model, Data& data) {
  return ensemble::mapped<double>(prepare_prediction(Trees::of({&model, 1}), PredictionKind::values), data);
}

std::vector<double> shap_values(const Model& model, Data& data) {
  return ensemble::mapped<double>(prepare_shap(Trees::of({&model, 1})), data);
}

std::vector<std::int32_t> leaves(const Model& model, Data& data) {
  return ensemble::mapped<std::int32_t>(prepare_prediction(Trees::of({&model, 1}), PredictionKind::leaves), data);
}

}  // namespace orefold::tree
