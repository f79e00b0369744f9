#include "mining/classes/api.hpp"

#include "engine/open_data.hpp"
#include "mining/classes/distributions.hpp"

namespace orefold {
namespace {

template <class T>
std::vector<T> answers_of(const Predictor& predictor, Answer answer, Index per_row, Data& data) {
  return detail::OpenData::call(data, [&](const detail::OpenData::Call& call) {
    const auto dataset = call.own_dataset(workload_of(*predictor.densities));
    return call.collect<T>(*dataset, per_row, [&](Sink& sink) { answer_rows(*dataset, predictor, answer, sink); });
  });
}

}  // namespace

std::vector<Label> labels_of(const Predictor& predictor, Data& data) {
  return answers_of<Label>(predictor, Answer::label, 1, data);
}

Posterior posterior_of(const Predictor& predictor, Data& data) {
  return {answers_of<double>(predictor, Answer::probabilities, predictor.densities->classes, data),
          answers_of<double>(predictor, Answer::log_likelihood, 1, data)};
}

std::vector<std::int32_t> predict(const ClassModel& model, Data& data) {
  return labels_of(predictor_of(model), data);
}

Posterior posterior(const ClassModel& model, Data& data) {
  return posterior_of(predictor_of(model), data);
}

}  // namespace orefold
