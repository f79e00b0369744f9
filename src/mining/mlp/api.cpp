#include "engine/given_labels.hpp"
#include "mining/mlp/driver.hpp"

namespace orefold::mlp {

Model train(Model model, Data& data, const Targets& targets, const Options& options, const FeatureOptions& features) {
  return detail::OpenData::call(data, [&](const detail::OpenData::Call& call) {
    const Workload workload = training_workload(model, options, call.source().schema());
    const Design& design = model.design;
    const ColumnArray y = design.loss == Loss::log_loss
                              ? checked_labels({targets.labels, static_cast<int>(design.answers)})
                              : checked_targets(targets.values, design.answers, design.loss != Loss::poisson);
    return train(*call.own_dataset(workload, y), std::move(model), options, features);
  });
}

std::vector<double> predict(const Model& model, Data& data) {
  return detail::OpenData::call(data, [&](const detail::OpenData::Call& call) {
    const auto dataset = call.own_dataset(prediction_workload(model, call.source().schema()));
    const PredictPass pass = prepare_prediction(*dataset, model, SweepGoal::values, true);
    return call.collect<double>(*dataset, model.design.answers, [&](Sink& sink) { dataset->map(pass, sink); });
  });
}

}  // namespace orefold::mlp
