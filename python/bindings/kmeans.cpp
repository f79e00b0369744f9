#include <nanobind/stl/tuple.h>

#include "engine/statistics/features.hpp"
#include "job.hpp"
#include "mining/kmeans/driver.hpp"
#include "values.hpp"

namespace orefold::python {
namespace {

using kmeans::Fit;
using kmeans::Model;
using kmeans::Options;

template <class T>
void start_from(Options& options, const ArrayOf<T>& centres) {
  options.start = huge_page_copy(std::span(centres.data(), centres.size()));
}

/// Returns the centres as a flat array, in the fit's precision.
nb::any centres_of(const Fit& fit, bool unstandardizes) {
  const std::vector<double> restored =
      unstandardizes ? unstandardized(fit.model.features, fit.model.centres) : std::vector<double>{};
  const std::vector<double>& values = unstandardizes ? restored : fit.model.centres;
  const Index bytes = std::ssize(values) * size_of(fit.precision);
  Buffer rounded = Budget(host, bytes).allocate(bytes, "the centres");
  visit_real(fit.precision, [&]<class T>(T) { std::ranges::copy(values, rounded.data<T>()); });
  return any(to_python(std::move(rounded), fit.precision, {std::ssize(values)}));
}

void bind_values(nb::module_& module) {
  nb::enum_<kmeans::Seeding>(module, "Seeding")
      .value("plus_plus", kmeans::Seeding::plus_plus)
      .value("random", kmeans::Seeding::random);

  nb::class_<Options> options(module, "KMeansOptions");
  options.def(nb::init<>())
      .def_rw("clusters", &Options::clusters)
      .def_rw("seeding", &Options::seeding)
      .def_rw("restarts", &Options::restarts)
      .def_rw("max_iterations", &Options::max_iterations)
      .def_rw("tolerance", &Options::tolerance)
      .def_rw("seed", &Options::seed)
      .def_rw("metric", &Options::metric)
      .def_rw("features", &Options::features);
  options.def("start_from", start_from<float>).def("start_from", start_from<double>);

  nb::class_<Model> model(module, "KMeansModel");
  model.def(nb::init<>()).def_rw("columns", &Model::columns).def_rw("metric", &Model::metric);
  model.def_rw("features", &Model::features);
  def_array(model, "centres", &Model::centres);

  nb::class_<Fit> fit(module, "KMeansFit");
  fit.def_ro("model", &Fit::model).def_ro("iterations", &Fit::iterations).def_ro("inertia", &Fit::inertia);
  fit.def("centres", centres_of, nb::arg("unstandardizes"));
  def_array(fit, "shifts", &Fit::shifts);
  def_array(fit, "cluster_sizes", &Fit::cluster_sizes);
  def_array(fit, "cluster_inertia", &Fit::cluster_inertia);
}

/// Rows on Dask's workers get no labels, which would all have to come to the client.
std::tuple<Fit, nb::any> fit_and_label(const Job& job, const Options& options) {
  OpenJob open(job, kmeans::workload_of(options));
  Fit result;
  if (job.link != nullptr) {
    {
      const nb::gil_scoped_release released;
      result = kmeans::fit(open.data(), options, nullptr);
    }
    return {std::move(result), any(nb::none())};
  }
  const auto compute = [&](Sink& labels) { result = kmeans::fit(open.data(), options, &labels); };
  nb::any labels = any(open.collect(Scalar::int32, std::nullopt, compute));
  return {std::move(result), std::move(labels)};
}

template <void (*method)(Dataset&, const Model&, Sink&), Scalar type>
nb::any one_per_row(const Job& job, const Model& model) {
  OpenJob open(job, kmeans::workload_of(model));
  return any(open.collect(type, std::nullopt, [&](Sink& sink) { method(open.data(), model, sink); }));
}

nb::any distances(const Job& job, const Model& model) {
  OpenJob open(job, kmeans::workload_of(model));
  const auto compute = [&](Sink& sink) { kmeans::transform(open.data(), model, sink); };
  return any(open.collect(open.data().precision(), kmeans::cluster_count(model), compute));
}

double total_inertia(const Job& job, const Model& model) {
  OpenJob open(job, kmeans::workload_of(model));
  const nb::gil_scoped_release released;
  return kmeans::inertia(open.data(), model);
}

void bind_kmeans(nb::module_& module) {
  bind_values(module);
  module.attr("MAX_CLUSTERS") = kmeans::max_clusters;
  module.def("kmeans_fit", fit_and_label);
  module.def("kmeans_predict", one_per_row<kmeans::predict, Scalar::int32>);
  module.def("kmeans_score_rows", one_per_row<kmeans::score_rows, Scalar::float64>);
  module.def("kmeans_transform", distances);
  module.def("kmeans_inertia", total_inertia);
}

const Algorithm kmeans_binding(bind_kmeans);

}  // namespace
}  // namespace orefold::python
