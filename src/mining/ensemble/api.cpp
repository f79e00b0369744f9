#include "engine/given_labels.hpp"
#include "mining/ensemble/boosting.hpp"
#include "mining/ensemble/shap.hpp"

namespace orefold::ensemble {
namespace {

std::vector<double> mapped(const PreparedMap& map, Data& data) {
  return detail::OpenData::call(data, [&](const detail::OpenData::Call& call) {
    const auto dataset = call.own_dataset(map.workload());
    return call.collect<double>(*dataset, map.width, [&](Sink& sink) { map.run(*dataset, sink); });
  });
}

}  // namespace

Model fit(Data& data, std::span<const std::int32_t> labels, const Options& options) {
  return with_labels(data, {labels, options.classes}, workload_of(options),
                     [&](Dataset& rows) { return boost(rows, options); });
}

Model fit(Data& data, std::span<const double> targets, const Options& options) {
  return detail::OpenData::call(data, [&](const detail::OpenData::Call& call) {
    return boost(*call.own_dataset(workload_of(options), checked_targets(targets, 1, true)), options);
  });
}

struct Predictor::Prepared {
  explicit Prepared(const Model& given)
      : model(given),
        responses(prepare_prediction(model, PredictionKind::response)),
        flat(FlatEnsemble::of(model, Options::unlimited)) {}

  Model model;
  PreparedMap responses;
  FlatEnsemble flat;
  FlatEnsembleView view = flat.view(host_arrays);
};

Predictor::Predictor(const Model& model) : prepared_(std::make_shared<const Prepared>(model)) {}

std::int64_t Predictor::width() const {
  return prepared_->responses.width;
}

std::vector<double> Predictor::predict(Data& data) const {
  return mapped(prepared_->responses, data);
}

void Predictor::predict(std::span<const double> row, std::span<double> prediction) const {
  if (std::ssize(row) != prepared_->responses.columns || std::ssize(prediction) != width()) {
    throw InputError(
        message("The model takes rows of ", prepared_->responses.columns, " values, and predicts ", width(), "."));
  }
  if (std::ranges::any_of(row, [](double value) { return std::isinf(value); }))
    throw InputError("The row has an infinite value.");
  const FlatEnsembleView& view = prepared_->view;
  write_prediction(
      view, PredictionKind::response, [&](Index output) { return view.margin(row.data(), output); }, prediction.data(),
      0);
}

std::vector<double> Predictor::shap_values(Data& data) const {
  return mapped(prepare_shap(prepared_->model), data);
}

}  // namespace orefold::ensemble
