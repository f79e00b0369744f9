#include <nanobind/stl/pair.h>

#include "job.hpp"
#include "mining/linear/driver.hpp"
#include "values.hpp"

namespace orefold::python {
namespace {

/// `function(matrix, count)` takes a flat array, and returns the values and the vectors. It must outlive the result.
linear::Eigensolver eigensolver_of(const nb::callable& function) {
  return [&](std::span<const double> matrix, Index /*size*/, Index count) -> linear::Eigenpairs {
    const nb::gil_scoped_acquire held;
    const nb::object pairs = function(to_python(std::vector<double>(matrix.begin(), matrix.end())), count);
    return {values_of(nb::cast<Doubles>(pairs[0])), values_of(nb::cast<Doubles>(pairs[1]))};
  };
}

linear::LeastSquaresFit least_squares_fit(const Job& job, linear::LeastSquaresOptions options,
                                          const nb::callable& eigensolver) {
  options.eigensolver = eigensolver_of(eigensolver);
  OpenJob open(job, linear::gram_workload(job.source.rows->schema().columns));
  const nb::gil_scoped_release released;
  return linear::fit_least_squares(open.data(), options);
}

linear::LogisticFit logistic_fit(const Job& job, linear::LogisticOptions options, const nb::callable& eigensolver,
                                 const nb::object& on_iteration) {
  options.eigensolver = eigensolver_of(eigensolver);
  if (!on_iteration.is_none()) {
    options.on_iteration = [&](Index iteration, double loss) {
      const nb::gil_scoped_acquire held;
      on_iteration(iteration, loss);
    };
  }
  OpenJob open(job, linear::logistic_workload(options));
  const nb::gil_scoped_release released;
  return linear::fit_logistic(open.data(), options);
}

linear::Components components_fit(const Job& job, linear::ComponentOptions options, const nb::callable& eigensolver) {
  options.eigensolver = eigensolver_of(eigensolver);
  OpenJob open(job, linear::gram_workload(job.source.rows->schema().columns));
  const nb::gil_scoped_release released;
  return linear::fit_components(open.data(), options);
}

/// With `keeps_float32`, the answers for float32 rows have that type.
nb::any linear_answers(const linear::Model& model, const Job& job, linear::Answer answer, bool keeps_float32,
                       double constant) {
  OpenJob open(job, linear::scoring_workload(model));
  const Scalar real = keeps_float32 ? open.data().precision() : Scalar::float64;
  const linear::AnswerWriter writer{answer, answer == linear::Answer::label ? Scalar::int32 : real, constant};
  const auto compute = [&](Sink& sink) { open.data().map(linear::prepare_scores(open.data(), model, writer), sink); };
  const bool is_flat = answer == linear::Answer::label || answer == linear::Answer::log_density;
  const auto width = is_flat ? std::nullopt : std::optional(writer.width(std::ssize(model.intercepts)));
  return any(open.collect(writer.type, width, compute, true));
}

double linear_mean_squares(const linear::Model& model, const Job& job) {
  OpenJob open(job, linear::scoring_workload(model));
  const nb::gil_scoped_release released;
  return linear::mean_squared_scores(open.data(), model);
}

void bind_linear_model(nb::module_& module) {
  using namespace nb::literals;
  using linear::Answer;
  using linear::Model;
  using linear::StandardErrors;
  nb::enum_<Answer>(module, "LinearAnswer")
      .value("scores", Answer::scores)
      .value("label", Answer::label)
      .value("probabilities", Answer::probabilities)
      .value("log_probabilities", Answer::log_probabilities)
      .value("log_density", Answer::log_density);
  nb::class_<Model> model(module, "LinearModel");
  model.def(nb::init<>())
      .def_rw("columns", &Model::columns)
      .def_rw("features", &Model::features)
      .def("check", linear::check)
      .def("answers", linear_answers, "job"_a, "answer"_a, "keeps_float32"_a, "constant"_a = 0)
      .def("mean_squared_scores", linear_mean_squares);
  def_array(model, "coefficients", &Model::coefficients);
  def_array(model, "intercepts", &Model::intercepts);
  def_array(model, "origin", &Model::origin);
  nb::class_<StandardErrors> errors(module, "StandardErrors");
  def_array(errors, "coefficients", &StandardErrors::coefficients);
  def_array(errors, "intercepts", &StandardErrors::intercepts);
}

void bind_least_squares(nb::module_& module) {
  using Options = linear::LeastSquaresOptions;
  using Fit = linear::LeastSquaresFit;
  nb::class_<Options> options(module, "LeastSquaresOptions");
  options.def(nb::init<>())
      .def_rw("fit_intercept", &Options::fit_intercept)
      .def_rw("tolerance", &Options::tolerance)
      .def_rw("iterative_tolerance", &Options::iterative_tolerance)
      .def_rw("max_iterations", &Options::max_iterations)
      .def_rw("features", &Options::features);
  def_array(options, "alpha", &Options::alpha);
  nb::class_<Fit> fit(module, "LeastSquaresFit");
  fit.def_ro("model", &Fit::model).def_ro("rank", &Fit::rank).def_ro("standard_errors", &Fit::standard_errors);
  fit.def_ro("iterations", &Fit::iterations).def_ro("has_converged", &Fit::has_converged);
  def_array(fit, "gram", &Fit::gram);
  def_array(fit, "mean", &Fit::mean);
  module.def("least_squares_fit", least_squares_fit);
}

void bind_logistic(nb::module_& module) {
  using namespace nb::literals;
  using Options = linear::LogisticOptions;
  using Fit = linear::LogisticFit;
  nb::class_<Options> options(module, "LogisticOptions");
  options.def(nb::init<>())
      .def_rw("classes", &Options::classes)
      .def_rw("alpha", &Options::alpha)
      .def_rw("intercept_scaling", &Options::intercept_scaling)
      .def_rw("l1_ratio", &Options::l1_ratio)
      .def_rw("fit_intercept", &Options::fit_intercept)
      .def_rw("tolerance", &Options::tolerance)
      .def_rw("balances_classes", &Options::balances_classes)
      .def_rw("max_iterations", &Options::max_iterations)
      .def_rw("features", &Options::features);
  def_array(options, "class_weights", &Options::class_weights);
  def_array(options, "start_coefficients", &Options::start_coefficients);
  def_array(options, "start_intercepts", &Options::start_intercepts);
  nb::class_<Fit> fit(module, "LogisticFit");
  def_array(fit, "unbounded", &Fit::unbounded);
  fit.def_ro("model", &Fit::model)
      .def_ro("rank", &Fit::rank)
      .def_ro("iterations", &Fit::iterations)
      .def_ro("has_converged", &Fit::has_converged)
      .def_ro("separates", &Fit::separates)
      .def_ro("standard_errors", &Fit::standard_errors);
  module.def("logistic_fit", logistic_fit, "job"_a, "options"_a, "eigensolver"_a, "on_iteration"_a.none());
}

void bind_components(nb::module_& module) {
  using Options = linear::ComponentOptions;
  using linear::Components;
  using linear::Decomposer;
  nb::enum_<Decomposer>(module, "Decomposer")
      .value("automatic", Decomposer::automatic)
      .value("covariance", Decomposer::covariance)
      .value("randomized", Decomposer::randomized);
  nb::class_<Options>(module, "ComponentOptions")
      .def(nb::init<>())
      .def_rw("components", &Options::components)
      .def_rw("centres", &Options::centres)
      .def_rw("method", &Options::method)
      .def_rw("iterations", &Options::iterations)
      .def_rw("oversamples", &Options::oversamples)
      .def_rw("seed", &Options::seed)
      .def_rw("features", &Options::features);
  nb::class_<Components> found(module, "Components");
  found.def_ro("model", &Components::model)
      .def_ro("rows", &Components::rows)
      .def_ro("total_variance", &Components::total_variance);
  def_array(found, "singular_values", &Components::singular_values);
  def_array(found, "variances", &Components::variances);
  module.def("components_fit", components_fit);
}

void bind_linear(nb::module_& module) {
  bind_linear_model(module);
  bind_least_squares(module);
  bind_logistic(module);
  bind_components(module);
}

const Algorithm linear_binding(bind_linear);

}  // namespace
}  // namespace orefold::python
