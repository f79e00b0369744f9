// This binds what mixtures, latent classes and naive Bayes share.

#include <nanobind/stl/pair.h>

#include "job.hpp"
#include "mining/classes/distributions.hpp"
#include "values.hpp"

namespace orefold::python {
namespace {

nb::any answers(const Predictor& predictor, const Job& job, Answer answer) {
  const Densities& model = *predictor.densities;
  OpenJob open(job, workload_of(model));
  std::optional<Index> width;
  if (answer > Answer::log_likelihood) width = answer == Answer::filled_row ? model.columns : model.classes;
  const auto compute = [&](Sink& sink) { answer_rows(open.data(), predictor, answer, sink); };
  return any(open.collect(answer == Answer::label ? Scalar::int32 : Scalar::float64, width, compute, true));
}

Likelihood likelihood(const Predictor& predictor, const Job& job) {
  OpenJob open(job, workload_of(*predictor.densities));
  const nb::gil_scoped_release released;
  const Predictor& scorer = predictor.for_likelihoods();
  scorer.prepare(open.data());
  return likelihood_of(open.data(), scorer.densities);
}

void bind_classes(nb::module_& module) {
  nb::enum_<Answer>(module, "Answer")
      .value("label", Answer::label)
      .value("log_likelihood", Answer::log_likelihood)
      .value("probabilities", Answer::probabilities)
      .value("log_probabilities", Answer::log_probabilities)
      .value("log_joints", Answer::log_joints)
      .value("filled_row", Answer::filled_row);
  nb::class_<Likelihood>(module, "Likelihood")
      .def_ro("total", &Likelihood::total)
      .def_ro("weight", &Likelihood::weight)
      .def("bic", &Likelihood::bic);
  nb::class_<Predictor>(module, "Predictor")
      .def_ro("free_parameters", &Predictor::free_parameters)
      .def("answers", answers)
      .def("likelihood", likelihood);

  nb::class_<ClassModel> model(module, "ClassModel");
  model.def(nb::init<>()).def("predictor", [](const ClassModel& self, bool allows_missing) {
    return predictor_of(self, allows_missing);
  });
  def_array(model, "categories", &ClassModel::categories);
  def_array(model, "priors", &ClassModel::priors);
  def_array(model, "means", &ClassModel::means);
  def_array(model, "variances", &ClassModel::variances);
  def_array(model, "probabilities", &ClassModel::probabilities);
  def_array(model, "two_values", &ClassModel::two_values);
  def_array(model, "high_probabilities", &ClassModel::high_probabilities);
  def_array(model, "zero_probabilities", &ClassModel::zero_probabilities);
  model.def_rw("unseen_probability", &ClassModel::unseen_probability);
  module.attr("MAX_CLASSES") = max_classes;
}

const Algorithm classes_binding(bind_classes);

}  // namespace
}  // namespace orefold::python
