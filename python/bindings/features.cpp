#include "engine/statistics/features.hpp"

#include "engine/statistics/widening.hpp"
#include "job.hpp"
#include "orefold/metric.hpp"
#include "values.hpp"

namespace orefold::python {

namespace {

nb::object widened(const Job& job) {
  OpenJob open(job, {1, 1});
  return open.collect(Scalar::float64, open.data().columns(), [&](Sink& sink) { widen_rows(open.data(), sink); });
}

void bind_metrics_of_rows(nb::module_& module) {
  nb::enum_<Metric>(module, "Metric")
      .value("euclidean", Metric::euclidean)
      .value("cosine", Metric::cosine)
      .value("manhattan", Metric::manhattan)
      .value("chebyshev", Metric::chebyshev)
      .value("minkowski", Metric::minkowski)
      .value("inner_product", Metric::inner_product)
      .value("sqeuclidean", Metric::sqeuclidean)
      .value("haversine", Metric::haversine)
      .value("canberra", Metric::canberra)
      .value("hamming", Metric::hamming)
      .value("jaccard", Metric::jaccard)
      .value("dice", Metric::dice)
      .value("rogerstanimoto", Metric::rogerstanimoto)
      .value("russellrao", Metric::russellrao)
      .value("sokalsneath", Metric::sokalsneath);
}

}  // namespace

void bind_features(nb::module_& module) {
  bind_metrics_of_rows(module);
  module.def("widened", widened, nb::sig("def widened(job: Job, /) -> typing.Any"));
  nb::enum_<OnMissing>(module, "OnMissing")
      .value("error", OnMissing::error)
      .value("drop", OnMissing::drop)
      .value("mean", OnMissing::mean);

  nb::class_<FeatureOptions> options(module, "FeatureOptions");
  options.def(nb::init<>())
      .def_rw("on_missing", &FeatureOptions::on_missing)
      .def_rw("standardize", &FeatureOptions::standardize);
  def_array(options, "categories", &FeatureOptions::categories);

  nb::class_<Features> features(module, "Features");
  features.def(nb::init<>()).def_rw("on_missing", &Features::on_missing);
  features.def("unstandardized", [](const Features& self, const Doubles& points) {
    return any(to_python(unstandardized(self, values_of(points))));
  });
  def_array(features, "categories", &Features::categories);
  def_array(features, "fill", &Features::fill);
  def_array(features, "mean", &Features::mean);
  def_array(features, "scale", &Features::scale);
  module.attr("MAX_CATEGORIES") = max_categories;
}

}  // namespace orefold::python
