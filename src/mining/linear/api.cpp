#include "engine/given_labels.hpp"
#include "mining/linear/driver.hpp"

namespace orefold::linear {
namespace {

template <class T>
std::vector<T> answers_for(const Model& model, Data& data, const AnswerWriter& writer) {
  return detail::OpenData::call(data, [&](const detail::OpenData::Call& call) {
    const auto dataset = call.own_dataset(scoring_workload(model));
    const ScorePass pass = prepare_scores(*dataset, model, writer);
    return call.collect<T>(*dataset, writer.width(pass.map.outputs), [&](Sink& sink) { dataset->map(pass, sink); });
  });
}

}  // namespace

LeastSquaresFit fit_least_squares(Data& data, std::span<const double> targets, const LeastSquaresOptions& options,
                                  std::int64_t target_count) {
  return detail::OpenData::call(data, [&](const detail::OpenData::Call& call) {
    const Workload workload = gram_workload(call.source().schema().columns);
    return fit_least_squares(*call.own_dataset(workload, checked_targets(targets, target_count, true)), options);
  });
}

LogisticFit fit_logistic(Data& data, std::span<const std::int32_t> labels, const LogisticOptions& options) {
  return with_labels(data, {labels, options.classes}, logistic_workload(options),
                     [&](Dataset& dataset) { return fit_logistic(dataset, options); });
}

Components fit_components(Data& data, const ComponentOptions& options) {
  return detail::OpenData::call(data, [&](const detail::OpenData::Call& call) {
    return fit_components(*call.own_dataset(gram_workload(call.source().schema().columns)), options);
  });
}

std::vector<double> scores(const Model& model, Data& data) {
  return answers_for<double>(model, data, {Answer::scores});
}

std::vector<double> probabilities(const Model& model, Data& data) {
  return answers_for<double>(model, data, {Answer::probabilities});
}

std::vector<std::int32_t> predict(const Model& model, Data& data) {
  return answers_for<std::int32_t>(model, data, {Answer::label, Scalar::int32});
}

}  // namespace orefold::linear
