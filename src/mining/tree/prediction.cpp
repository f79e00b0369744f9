#include "mining/tree/prediction.hpp"

#include <numeric>

#include "mining/ensemble/shap.hpp"
#include "mining/tree/model.hpp"
#include "orefold/error.hpp"

namespace orefold::tree {
namespace {

using ensemble::FlatEnsemble;

std::span<const double> weights_of(const Model& model, Index node) {
  return std::span(model.weights).subspan(node * model.classes, model.classes);
}

double weight_of(const Model& model, Index node) {
  const std::span<const double> weights = weights_of(model, node);
  return std::accumulate(weights.begin(), weights.end(), 0.0);
}

Index heaviest_class(const Model& model, Index node) {
  const std::span<const double> weights = weights_of(model, node);
  return std::ranges::max_element(weights) - weights.begin();
}

FlatEnsemble without_trees(Trees trees) {
  if (trees.empty()) throw InputError("A forest needs at least one tree.");
  const Model& first = *trees.front();
  std::size_t nodes = 0;
  for (const Model* model : trees) {
    check(*model);
    if (model->classes != first.classes || model->categories != first.categories ||
        model->means.empty() != first.means.empty()) {
      throw InputError("The trees of a forest must have the same columns and classes.");
    }
    nodes += model->left.size();
  }
  FlatEnsemble flat{.categories = first.categories};
  flat.nodes.items.reserve(nodes);
  return flat;
}

/// Adds the trees. `place(model, leaf)` stores a leaf's values, and returns the position of the first. `covers`, unless
/// it is null, gets the weight of each flat node.
template <class Place>
void add_trees(Trees trees, FlatEnsemble& flat, const Place& place, std::vector<double>* covers = nullptr) {
  ensemble::FlatEnsembleBuilder builder(flat);
  for (const Model* model : trees) {
    const Index nodes = std::ssize(model->left);
    builder.begin_tree(nodes);
    if (covers != nullptr) covers->resize(covers->size() + nodes);
    std::vector<Index> positions(nodes);
    for (Index node = 0, left = 1; node < nodes; ++node) {
      const Index own = positions[node];
      if (covers != nullptr) covers->end()[own - nodes] = weight_of(*model, node);
      const std::int32_t column = model->columns[node];
      if (column < 0) {
        builder.set_leaf(own, place(*model, node));
        continue;
      }
      if (model->categories[column] > 0) {
        const auto codes = std::span(model->codes).first(model->code_starts[node + 1]).subspan(model->code_starts[node]);
        builder.set_categories(own, left, column, builder.set_of(codes));
      } else {
        builder.set_threshold(own, left, column, model->thresholds[node], model->missing_goes_left[node] != 0);
      }
      positions[model->left[node]] = left++;
      positions[model->right[node]] = left++;
    }
  }
}

/// Returns trees whose leaves each have the one value `number_of(model, leaf)`, in an output for each tree.
template <class NumberOf>
FlatEnsemble numbering_trees(Trees trees, const NumberOf& number_of) {
  FlatEnsemble flat = without_trees(trees);
  flat.baseline.resize(trees.size());
  add_trees(trees, flat, [&](const Model& model, Index leaf) {
    flat.values.push_back(static_cast<double>(number_of(model, leaf)));
    return std::ssize(flat.values) - 1;
  });
  return flat;
}

/// Returns trees whose outputs are the mean target, or the shares of the classes from `first_class` on.
FlatEnsemble averaging_trees(Trees trees, Index first_class = 0, std::vector<double>* covers = nullptr) {
  FlatEnsemble flat = without_trees(trees);
  flat.leaf_width = trees.front()->classes - first_class;
  flat.baseline.resize(flat.leaf_width);
  flat.is_mean = true;
  // The pure leaves of a class share their values, which then stay in the cache.
  std::vector<Index> of_pure_leaves(trees.front()->classes, -1);
  const auto place = [&](const Model& model, Index leaf) {
    const Index position = std::ssize(flat.values);
    if (!model.means.empty()) {
      flat.values.push_back(model.means[leaf]);
      return position;
    }
    const std::span<const double> weights = weights_of(model, leaf);
    if (std::ranges::count(weights, 0.0) == model.classes - 1) {
      Index& shared = of_pure_leaves[heaviest_class(model, leaf)];
      if (shared >= 0) return shared;
      shared = position;
    }
    for (const double total = weight_of(model, leaf); const double weight : weights.subspan(first_class))
      flat.values.push_back(weight / total);
    return position;
  };
  add_trees(trees, flat, place, covers);
  return flat;
}

}  // namespace

PreparedMap prepare_prediction(Trees trees, PredictionKind prediction) {
  using enum ensemble::PredictionKind;
  if (prediction == PredictionKind::values) return ensemble::prepare(averaging_trees(trees), margins);
  if (prediction == PredictionKind::leaves)
    return ensemble::prepare(numbering_trees(trees, [](const Model& /*model*/, Index leaf) { return leaf; }), integers);
  if (!trees.empty() && !trees.front()->means.empty()) throw InputError("A regression tree has no classes to predict.");
  // A single tree's leaves hold their classes, which spares a sum for each class.
  if (trees.size() == 1) return ensemble::prepare(numbering_trees(trees, heaviest_class), integers);
  return ensemble::prepare(averaging_trees(trees), label);
}

PreparedMap prepare_out_of_bag(Trees trees, std::vector<Bootstrap> bootstraps) {
  FlatEnsemble flat = averaging_trees(trees);
  if (bootstraps.size() != trees.size()) throw InputError("Each tree of a forest needs a sample.");
  flat.bootstraps.items = std::move(bootstraps);
  return ensemble::prepare(std::move(flat), ensemble::PredictionKind::margins_and_truth);
}

PreparedMap prepare_shap(Trees trees) {
  std::vector<double> covers;
  FlatEnsemble flat = averaging_trees(trees, !trees.empty() && trees.front()->classes == 2 ? 1 : 0, &covers);
  for (double& value : flat.values) value /= static_cast<double>(trees.size());
  return ensemble::prepare_shap(std::move(flat), covers);
}

}  // namespace orefold::tree
