#include "engine/given_labels.hpp"
#include "mining/tree/driver.hpp"

namespace orefold::tree {
namespace {

std::vector<std::int32_t> predictions_for(const Model& model, PredictionKind prediction, Data& data) {
  return detail::OpenData::call(data, [&](const detail::OpenData::Call& call) {
    const Predictor predictor(model, prediction);
    const auto dataset = call.own_dataset(predict_workload);
    return call.collect<std::int32_t>(*dataset, 1, [&](Sink& sink) { predictor.predict(*dataset, sink); });
  });
}

}  // namespace

Model fit(const Matrix& rows, std::span<const std::int32_t> labels, const Options& options, const Config& config,
          std::span<const double> weights) {
  return with_labels({rows, weights, {}}, config, {labels, options.classes}, fit_workload,
                     [&](Dataset& data) { return grow(data, options); });
}

Model fit(Data& data, std::span<const std::int32_t> labels, const Options& options) {
  return with_labels(data, {labels, options.classes}, fit_workload, [&](Dataset& rows) { return grow(rows, options); });
}

std::vector<std::int32_t> predict(const Model& model, Data& data) {
  return predictions_for(model, PredictionKind::label, data);
}

std::vector<std::int32_t> leaves(const Model& model, Data& data) {
  return predictions_for(model, PredictionKind::leaf, data);
}

}  // namespace orefold::tree
