#include <nanobind/stl/pair.h>

#include "job.hpp"
#include "mining/tree/driver.hpp"
#include "values.hpp"

namespace orefold::python {
namespace {

tree::Model grow_tree(const Job& job, const tree::Options& options, const tree::Tuning& tuning) {
  OpenJob open(job, tree::fit_workload);
  const nb::gil_scoped_release released;
  return tree::grow(open.data(), options, tuning);
}

std::pair<nb::any, nb::any> pruning_path(const Job& job, const tree::Options& options) {
  OpenJob open(job, tree::fit_workload);
  tree::PruningPath path;
  {
    const nb::gil_scoped_release released;
    path = tree::pruning_path(open.data(), options);
  }
  return {any(to_python(path.alphas)), any(to_python(path.impurities))};
}

nb::any tree_predictions(const tree::Predictor& predictor, const Job& job) {
  OpenJob open(job, tree::predict_workload);
  const auto compute = [&](Sink& sink) { predictor.predict(open.data(), sink); };
  return any(open.collect(predictor.width() ? Scalar::float64 : Scalar::int32, predictor.width(), compute, true));
}

void bind_tree_model(nb::module_& module) {
  using tree::Model;
  nb::class_<Model> model(module, "TreeModel");
  model.def(nb::init<>()).def_rw("classes", &Model::classes).def("check", tree::check);
  model.def("parents", [](const Model& self) { return any(to_python(tree::parents_of(self))); });
  model.def("depths", [](const Model& self) { return any(to_python(tree::depths_of(self))); });
  model.def("importances", [](const Model& self) { return any(to_python(tree::importances_of(self))); });
  def_array(model, "categories", &Model::categories);
  def_array(model, "left", &Model::left);
  def_array(model, "right", &Model::right);
  def_array(model, "columns", &Model::columns);
  def_array(model, "thresholds", &Model::thresholds);
  def_array(model, "missing_goes_left", &Model::missing_goes_left);
  def_array(model, "saw_missing", &Model::saw_missing);
  def_array(model, "codes", &Model::codes);
  def_array(model, "code_starts", &Model::code_starts);
  def_array(model, "rows", &Model::rows);
  def_array(model, "weights", &Model::weights);
  def_array(model, "impurities", &Model::impurities);
}

void bind_tree(nb::module_& module) {
  using tree::Options;
  nb::enum_<tree::Criterion>(module, "Criterion")
      .value("gini", tree::Criterion::gini)
      .value("entropy", tree::Criterion::entropy);
  nb::enum_<tree::Strategy>(module, "TreeStrategy")
      .value("mixed", tree::Strategy::mixed)
      .value("horizontal", tree::Strategy::horizontal)
      .value("vertical", tree::Strategy::vertical)
      .value("pure", tree::Strategy::pure);
  nb::enum_<tree::PredictionKind>(module, "TreePredictionKind")
      .value("leaf", tree::PredictionKind::leaf)
      .value("label", tree::PredictionKind::label)
      .value("probabilities", tree::PredictionKind::probabilities);
  nb::class_<tree::Tuning>(module, "TreeTuning").def(nb::init<tree::Strategy, Index>());

  nb::class_<Options> options(module, "TreeOptions");
  options.def(nb::init<>())
      .def_rw("classes", &Options::classes)
      .def_rw("criterion", &Options::criterion)
      .def_rw("max_depth", &Options::max_depth)
      .def_rw("min_samples_split", &Options::min_samples_split)
      .def_rw("min_samples_leaf", &Options::min_samples_leaf)
      .def_rw("min_weight_fraction_leaf", &Options::min_weight_fraction_leaf)
      .def_rw("max_leaf_nodes", &Options::max_leaf_nodes)
      .def_rw("min_impurity_decrease", &Options::min_impurity_decrease)
      .def_rw("ccp_alpha", &Options::ccp_alpha)
      .def_rw("max_bins", &Options::max_bins);
  def_array(options, "categories", &Options::categories);
  def_array(options, "class_weights", &Options::class_weights);

  bind_tree_model(module);
  nb::class_<tree::Predictor>(module, "TreePredictor")
      .def(nb::init<const tree::Model&, tree::PredictionKind>())
      .def("answers", tree_predictions);
  module.attr("MAX_BINS") = tree::max_bins;
  module.def("grow_tree", grow_tree);
  module.def("tree_pruning_path", pruning_path);
}

const Algorithm tree_binding(bind_tree);

}  // namespace
}  // namespace orefold::python
