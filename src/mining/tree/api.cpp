#include "engine/labelled.hpp"
#include "mining/tree/driver.hpp"

namespace orefold::tree {
namespace {

std::vector<std::int32_t> answers_for(const Model& model, Answer answer, Data& data) {
  return detail::OpenData::call(data, [&](const detail::OpenData::Call& call) {
    const Predictor predictor(model, answer);
    const auto dataset = call.own_dataset(answer_workload);
    return call.collect<std::int32_t>(*dataset, 1, [&](Sink& sink) { predictor.answer_rows(*dataset, sink); });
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
  return answers_for(model, Answer::label, data);
}

std::vector<std::int32_t> leaves(const Model& model, Data& data) {
  return answers_for(model, Answer::leaf, data);
}

}  // namespace orefold::tree
