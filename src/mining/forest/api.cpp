#include "engine/given_labels.hpp"
#include "mining/forest/driver.hpp"
#include "mining/tree/prediction.hpp"

namespace orefold::forest {

Model fit(Data& data, std::span<const std::int32_t> labels, const Options& options) {
  return with_labels(data, {labels, options.tree.classes}, workload_of(options),
                     [&](Dataset& rows) { return grow(rows, options); });
}

Model fit(Data& data, std::span<const double> targets, const Options& options) {
  Options regression = options;
  if (!tree::is_for_targets(options.tree.criterion)) regression.tree.criterion = tree::Criterion::squared_error;
  return with_targets(data, targets, workload_of(options), [&](Dataset& rows) { return grow(rows, regression); });
}

struct Predictor::Prepared {
  tree::PreparedMap values;
};

Predictor::Predictor(const Model& model)
    : prepared_(std::make_shared<const Prepared>(
          Prepared{tree::prepare_prediction(tree::Trees::of(model.trees), tree::PredictionKind::values)})) {}

std::int64_t Predictor::width() const {
  return prepared_->values.width;
}

std::vector<double> Predictor::predict(Data& data) const {
  return ensemble::mapped<double>(prepared_->values, data);
}

void Predictor::predict(std::span<const double> row, std::span<double> prediction) const {
  ensemble::predict_row(prepared_->values, row, prediction);
}

std::vector<double> shap_values(const Model& model, Data& data) {
  return ensemble::mapped<double>(tree::prepare_shap(tree::Trees::of(model.trees)), data);
}

}  // namespace orefold::forest
