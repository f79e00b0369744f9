#include <nanobind/stl/tuple.h>

#include "iteration_callback.hpp"
#include "job.hpp"
#include "mining/mixture/driver.hpp"
#include "mining/mixture/gaussians.hpp"
#include "values.hpp"

namespace orefold::python {
namespace {

void bind_mixture_options(nb::module_& module) {
  using mixture::Covariance;
  using mixture::Options;
  using mixture::Start;
  nb::enum_<Covariance>(module, "Covariance")
      .value("full", Covariance::full)
      .value("tied", Covariance::tied)
      .value("diag", Covariance::diagonal)
      .value("spherical", Covariance::spherical);
  nb::enum_<Start>(module, "Start")
      .value("kmeans", Start::kmeans)
      .value("plus_plus", Start::plus_plus)
      .value("random_rows", Start::random_rows)
      .value("random", Start::random);

  nb::class_<Options> options(module, "MixtureOptions");
  options.def(nb::init<>())
      .def_rw("components", &Options::components)
      .def_rw("max_components", &Options::max_components)
      .def_rw("covariance", &Options::covariance)
      .def_rw("tolerance", &Options::tolerance)
      .def_rw("regularisation", &Options::regularisation)
      .def_rw("max_iterations", &Options::max_iterations)
      .def_rw("restarts", &Options::restarts)
      .def_rw("start", &Options::start)
      .def_rw("seed", &Options::seed)
      .def_rw("features", &Options::features)
      .def_rw("earlier_bound", &Options::earlier_bound);
  def_array(options, "weights", &Options::weights);
  def_array(options, "means", &Options::means);
  def_array(options, "precisions", &Options::precisions);
}

/// Returns the fit and its precisions.
std::tuple<mixture::Fit, nb::any> fit_mixture(const Job& job, mixture::Options options,
                                              const nb::object& on_iteration) {
  options.on_iteration = iteration_callback(on_iteration);
  OpenJob open(job, mixture::workload_of(options, job.source.rows->schema().columns));
  mixture::Fit fit;
  std::vector<double> precisions;
  {
    const nb::gil_scoped_release released;
    fit = mixture::fit(open.data(), options);
    precisions = squared_factors(open.data().context(), mixture::MixtureShape::of(fit.model), fit.model.factors);
  }
  return {std::move(fit), any(to_python(precisions))};
}

void bind_mixture(nb::module_& module) {
  using mixture::Fit;
  using mixture::Model;
  bind_mixture_options(module);

  nb::class_<Model> model(module, "MixtureModel");
  model.def(nb::init<>())
      .def_rw("columns", &Model::columns)
      .def_rw("features", &Model::features)
      .def_rw("covariance", &Model::covariance)
      .def_rw("regularisation", &Model::regularisation)
      .def("predictor", mixture::predictor_of);
  def_array(model, "weights", &Model::weights);
  def_array(model, "means", &Model::means);
  def_array(model, "covariances", &Model::covariances);
  def_array(model, "factors", &Model::factors);

  nb::class_<Fit> fit(module, "MixtureFit");
  fit.def_ro("model", &Fit::model).def_ro("converged", &Fit::converged);
  def_array(fit, "lower_bounds", &Fit::lower_bounds);
  def_array(fit, "bics", &Fit::bics);
  module.def("mixture_fit", fit_mixture, nb::arg("job"), nb::arg("options"), nb::arg("on_iteration").none());
}

const Algorithm mixture_binding(bind_mixture);

}  // namespace
}  // namespace orefold::python
