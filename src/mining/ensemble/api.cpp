#include "engine/given_labels.hpp"
#include "mining/ensemble/boosting.hpp"
#include "mining/ensemble/shap.hpp"

namespace orefold::ensemble {

Model fit(Data& data, std::span<const std::int32_t> labels, const Options& options) {
  return with_labels(data, {labels, options.classes}, workload_of(options),
                     [&](Dataset& rows) { return boost(rows, options); });
}

Model fit(Data& data, std::span<const double> targets, const Options& options) {
  return with_targets(data, targets, workload_of(options), [&](Dataset& rows) { return boost(rows, options); });
}

struct Predictor::Prepared {
  Model model;
  PreparedMap responses = prepare_prediction(model, PredictionKind::response);
};

Predictor::Predictor(const Model& model) : prepared_(std::make_shared<const Prepared>(Prepared{model})) {}

std::int64_t Predictor::width() const {
  return prepared_->responses.width;
}

std::vector<double> Predictor::predict(Data& data) const {
  return mapped<double>(prepared_->responses, data);
}

void Predictor::predict(std::span<const double> row, std::span<double> prediction) const {
  predict_row(prepared_->responses, row, prediction);
}

std::vector<double> Predictor::shap_values(Data& data) const {
  return mapped<double>(prepare_shap(prepared_->model), data);
}

}  // namespace orefold::ensemble
