#include "engine/statistics/features.hpp"

#include "job.hpp"
#include "values.hpp"

namespace orefold::python {

void bind_features(nb::module_& module) {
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
