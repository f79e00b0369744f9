#include <nanobind/stl/optional.h>

#include "job.hpp"
#include "mining/ensemble/boosting.hpp"
#include "mining/ensemble/shap.hpp"
#include "values.hpp"

namespace orefold::python {
namespace {

ensemble::Model boost_trees(const Job& job, const ensemble::Options& options,
                            const std::optional<ensemble::Model>& earlier) {
  OpenJob open(job, ensemble::workload_of(options));
  const nb::gil_scoped_release released;
  return ensemble::boost(open.data(), options, earlier ? &*earlier : nullptr);
}

nb::any boosting_losses(const Job& job, const ensemble::Options& options, const ensemble::Model& model,
                        Index first_round) {
  OpenJob open(job, ensemble::workload_of(options));
  std::vector<double> losses;
  {
    const nb::gil_scoped_release released;
    losses = ensemble::staged_losses(open.data(), options, model, first_round);
  }
  return any(to_python(losses));
}

/// Returns a row of values for each row, but just one number if that is a label or a single leaf.
nb::any run_ensemble_map(const ensemble::PreparedMap& map, const Job& job) {
  OpenJob open(job, map.workload());
  const bool is_flat = map.type == Scalar::int32 && map.width == 1;
  const auto compute = [&](Sink& sink) { map.run(open.data(), sink); };
  return any(open.collect(map.type, is_flat ? std::nullopt : std::optional(map.width), compute, true));
}

void bind_ensemble_options(nb::module_& module) {
  using ensemble::Options;
  nb::class_<Options> options(module, "EnsembleOptions");
  options.def(nb::init<>())
      .def_rw("loss", &Options::loss)
      .def_rw("classes", &Options::classes)
      .def_rw("max_iter", &Options::max_iter)
      .def_rw("learning_rate", &Options::learning_rate)
      .def_rw("max_leaf_nodes", &Options::max_leaf_nodes)
      .def_rw("max_depth", &Options::max_depth)
      .def_rw("min_samples_leaf", &Options::min_samples_leaf)
      .def_rw("l2_regularization", &Options::l2_regularization)
      .def_rw("max_bins", &Options::max_bins)
      .def_rw("max_features", &Options::max_features)
      .def_rw("subsample", &Options::subsample)
      .def_rw("early_stopping", &Options::early_stopping, nb::arg().none())
      .def_rw("validation_fraction", &Options::validation_fraction)
      .def_rw("n_iter_no_change", &Options::n_iter_no_change)
      .def_rw("tol", &Options::tol)
      .def_rw("seed", &Options::seed);
  def_array(options, "quantiles", &Options::quantiles);
  def_array(options, "categories", &Options::categories);
  def_array(options, "class_weights", &Options::class_weights);
  def_array(options, "monotonic", &Options::monotonic);
  def_array(options, "interactions", &Options::interactions);
}

void bind_ensemble_model(nb::module_& module) {
  using ensemble::Model;
  nb::class_<Model> model(module, "EnsembleModel");
  model.def(nb::init<>()).def_rw("loss", &Model::loss).def("check", ensemble::check);
  model.def("importances", [](const Model& self) { return any(to_python(ensemble::importances_of(self))); });
  def_array(model, "baseline", &Model::baseline);
  def_array(model, "categories", &Model::categories);
  def_array(model, "edges", &Model::edges);
  def_array(model, "edge_starts", &Model::edge_starts);
  def_array(model, "category_bins", &Model::category_bins);
  def_array(model, "tree_starts", &Model::tree_starts);
  def_array(model, "columns", &Model::columns);
  def_array(model, "left", &Model::left);
  def_array(model, "left_bins", &Model::left_bins);
  def_array(model, "values", &Model::values);
  def_array(model, "rows", &Model::rows);
  def_array(model, "gains", &Model::gains);
  def_array(model, "training_losses", &Model::training_losses);
  def_array(model, "validation_losses", &Model::validation_losses);
}

void bind_ensemble(nb::module_& module) {
  nb::enum_<ensemble::Loss>(module, "EnsembleLoss")
      .value("log_loss", ensemble::Loss::log_loss)
      .value("squared_error", ensemble::Loss::squared_error)
      .value("absolute_error", ensemble::Loss::absolute_error)
      .value("quantile", ensemble::Loss::quantile)
      .value("poisson", ensemble::Loss::poisson)
      .value("gamma", ensemble::Loss::gamma);
  nb::enum_<ensemble::PredictionKind>(module, "EnsemblePredictionKind")
      .value("margins", ensemble::PredictionKind::margins)
      .value("response", ensemble::PredictionKind::response)
      .value("label", ensemble::PredictionKind::label);
  bind_ensemble_options(module);
  bind_ensemble_model(module);
  nb::class_<ensemble::PreparedMap>(module, "EnsembleMap").def("run", run_ensemble_map);
  module.def("prepare_ensemble_prediction", ensemble::prepare_prediction);
  module.def("prepare_ensemble_shap", [](const ensemble::Model& model) { return ensemble::prepare_shap(model); });
  module.attr("MOST_ROWS_WITHOUT_STOPPING") = ensemble::most_rows_without_stopping;
  module.def("boosting_losses", boosting_losses);
  module.def("boost_trees", boost_trees, nb::arg(), nb::arg(), nb::arg().none());
}

const Algorithm ensemble_binding(bind_ensemble);

}  // namespace
}  // namespace orefold::python
