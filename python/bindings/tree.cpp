#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "job.hpp"
#include "mining/forest/driver.hpp"
#include "mining/tree/boosted_tree.hpp"
#include "mining/tree/driver.hpp"
#include "mining/tree/prediction.hpp"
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

/// Holds a model's lists by name, as NumPy arrays.
using Lists = nb::typed<nb::dict, nb::str, nb::any>;

/// The arrays take over the lists' memory, since a forest has hundreds of megabytes of them.
Lists lists_of(tree::Model model) {
  nb::dict lists;
  tree::for_each_list([&](const char* name, auto list) { lists[name] = move_to_python(std::move(model.*list)); });
  return lists;
}

/// Returns each tree's lists and importances, the seeds of their samples, and the rates.
std::tuple<std::vector<Lists>, std::vector<nb::any>, nb::any, nb::any> grow_forest(const Job& job,
                                                                                   const forest::Options& options,
                                                                                   Index first_tree,
                                                                                   const tree::Tuning& tuning) {
  OpenJob open(job, forest::workload_of(options));
  forest::Model model;
  std::vector<std::vector<double>> importances;
  {
    const nb::gil_scoped_release released;
    model = forest::grow(open.data(), options, first_tree, tuning);
    importances.resize(model.trees.size());
    open.data().context().run(std::ssize(model.trees), [&](Index number, int /*worker*/) {
      importances[number] = tree::importances_of(model.trees[number]);
    });
  }
  std::vector<Lists> trees;
  std::vector<nb::any> shares;
  for (std::size_t number = 0; number < model.trees.size(); ++number) {
    trees.push_back(lists_of(std::move(model.trees[number])));
    shares.push_back(any(to_python(importances[number])));
  }
  return {trees, shares, any(to_python(model.sample_seeds)), any(to_python(model.sample_rates))};
}

nb::any out_of_bag(const Job& job, const forest::Options& options, const tree::Trees& trees,
                   const std::vector<std::uint64_t>& seeds, const std::vector<double>& rates) {
  OpenJob open(job, forest::workload_of(options));
  std::optional<tree::PreparedMap> map;
  {
    const nb::gil_scoped_release released;
    map = forest::prepare_out_of_bag(open.data(), options, trees, seeds, rates);
  }
  return any(open.collect(map->type, map->width, [&](Sink& sink) { map->run(open.data(), sink); }, true));
}

/// Returns the number of times that each row is drawn, where that has this mean.
nb::any bootstrap_counts(std::uint64_t seed, const Doubles& means) {
  std::vector<Index> counts;
  for (const double mean : values_of(means)) counts.push_back(Bootstrap{{seed}, mean}.count(std::ssize(counts), 1));
  return any(to_python(counts));
}

using TreeGetter = nb::typed<nb::callable, tree::Model(Index)>;

void bind_forest(nb::module_& module) {
  using forest::Options;
  nb::class_<Options>(module, "ForestOptions").def(nb::init<tree::Options, Index, bool, double, bool>());
  module.def("grow_forest", grow_forest);
  module.def("bootstrap_counts", bootstrap_counts);
  module.attr("MAX_SAMPLE_RATE") = Bootstrap::most_rate;

  nb::class_<tree::Trees>(module, "Trees")
      .def("__init__", [](tree::Trees* self, Index count, Index nodes, const TreeGetter& get) {
        // The object that Python gave last is kept alive until the next call.
        new (self) tree::Trees{count, nodes, [get, last = nb::object()](Index number) mutable -> const tree::Model& {
                                 const nb::gil_scoped_acquire acquired;
                                 last = get(number);
                                 return nb::cast<const tree::Model&>(last);
                               }};
      });
  module.def("prepare_tree_prediction", tree::prepare_prediction);
  module.def("prepare_tree_shap", tree::prepare_shap);
  module.def("out_of_bag", out_of_bag);
}

void bind_tree_model(nb::module_& module) {
  using tree::Model;
  nb::class_<Model> model(module, "TreeModel");
  model.def(nb::init<>())
      .def_rw("classes", &Model::classes)
      .def_rw("outputs", &Model::outputs)
      .def("check", tree::check);
  model.def("parents", [](const Model& self) { return any(to_python(tree::parents_of(self))); });
  model.def("depths", [](const Model& self) { return any(to_python(tree::depths_of(self))); });
  model.def("importances", [](const Model& self) { return any(to_python(tree::importances_of(self))); });
  tree::for_each_list([&](const char* name, auto list) { def_array(model, name, list); });
}

void bind_tree(nb::module_& module) {
  using tree::Options;
  nb::enum_<tree::Criterion>(module, "Criterion")
      .value("gini", tree::Criterion::gini)
      .value("entropy", tree::Criterion::entropy)
      .value("squared_error", tree::Criterion::squared_error)
      .value("absolute_error", tree::Criterion::absolute_error)
      .value("poisson", tree::Criterion::poisson);
  nb::enum_<tree::Splitter>(module, "TreeSplitter")
      .value("best", tree::Splitter::best)
      .value("random", tree::Splitter::random);
  nb::enum_<tree::Strategy>(module, "TreeStrategy")
      .value("mixed", tree::Strategy::mixed)
      .value("horizontal", tree::Strategy::horizontal)
      .value("vertical", tree::Strategy::vertical)
      .value("pure", tree::Strategy::pure);
  nb::enum_<tree::PredictionKind>(module, "TreePredictionKind")
      .value("leaves", tree::PredictionKind::leaves)
      .value("label", tree::PredictionKind::label)
      .value("values", tree::PredictionKind::values);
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
      .def_rw("max_bins", &Options::max_bins)
      .def_rw("max_features", &Options::max_features)
      .def_rw("splitter", &Options::splitter)
      .def_rw("seed", &Options::seed);
  def_array(options, "categories", &Options::categories);
  def_array(options, "monotonic", &Options::monotonic);
  def_array(options, "class_weights", &Options::class_weights);

  bind_tree_model(module);
  bind_forest(module);
  module.attr("MAX_BINS") = tree::max_bins;
  module.def("boosted_tree",
             [](const ensemble::Model& model, Index number) { return lists_of(tree::boosted_tree(model, number)); });
  module.def("grow_tree", grow_tree);
  module.def("tree_pruning_path", pruning_path);
}

const Algorithm tree_binding(bind_tree);

}  // namespace
}  // namespace orefold::python
