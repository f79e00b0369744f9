#include "job.hpp"
#include "mining/latent/driver.hpp"
#include "values.hpp"

namespace orefold::python {
namespace {

void bind_latent(nb::module_& module) {
  using latent::Fit;
  using latent::Options;
  nb::class_<Options> options(module, "LatentOptions");
  options.def(nb::init<>())
      .def_rw("classes", &Options::classes)
      .def_rw("max_classes", &Options::max_classes)
      .def_rw("prior_strength", &Options::prior_strength)
      .def_rw("tolerance", &Options::tolerance)
      .def_rw("max_iterations", &Options::max_iterations)
      .def_rw("restarts", &Options::restarts)
      .def_rw("seed", &Options::seed);
  def_array(options, "categories", &Options::categories);

  nb::class_<Fit> fit(module, "LatentFit");
  fit.def_ro("model", &Fit::model).def_ro("converged", &Fit::converged);
  def_array(fit, "lower_bounds", &Fit::lower_bounds);
  def_array(fit, "bics", &Fit::bics);

  module.def("latent_fit", [](const Job& job, const Options& chosen) {
    OpenJob open(job, latent::workload_of(chosen));
    const nb::gil_scoped_release released;
    return latent::fit(open.data(), chosen);
  });
}

const Algorithm latent_binding(bind_latent);

}  // namespace
}  // namespace orefold::python
