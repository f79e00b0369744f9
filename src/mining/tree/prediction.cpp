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
  return std::accumulate(weights.begin(), weights.end(), 0.0) / (model.means.empty() ? model.outputs : 1);
}

Index heaviest_class(const Model& model, Index node) {
  const std::span<const double> weights = weights_of(model, node);
  return std::ranges::max_element(weights) - weights.begin();
}

/// Holds what all the trees of a forest must have in common.
struct Signature {
  int classes;
  int outputs;
  Categories categories;
  bool has_means;

  static Signature of(const Model& model) {
    return {model.classes, model.outputs, model.categories, !model.means.empty()};
  }

  static Signature of(const Trees& trees) {
    if (trees.count == 0) throw InputError("A forest needs at least one tree.");
    const Model& first = trees.at(0);
    check(first);
    return of(first);
  }

  bool operator==(const Signature&) const = default;
};

/// Adds the trees. `place(model, leaf)` stores a leaf's values, and returns the position of the first. `covers`, unless
/// it is null, gets the weight of each flat node.
template <class Place>
void add_trees(const Trees& trees, const Signature& signature, FlatEnsemble& flat, const Place& place,
               std::vector<double>* covers = nullptr) {
  flat.categories = signature.categories;
  ensemble::FlatEnsembleBuilder builder(flat, trees.nodes);
  for (Index number = 0; number < trees.count; ++number) {
    const Model& model = trees.at(number);
    if (number > 0) check(model);
    if (Signature::of(model) != signature)
      throw InputError("The trees of a forest must have the same columns and classes.");
    const Index nodes = std::ssize(model.left);
    builder.begin_tree(nodes);
    if (covers != nullptr) covers->resize(covers->size() + nodes);
    std::vector<Index> positions(nodes);
    for (Index node = 0, left = 1; node < nodes; ++node) {
      const Index own = positions[node];
      if (covers != nullptr) covers->end()[own - nodes] = weight_of(model, node);
      const std::int32_t column = model.columns[node];
      if (column < 0) {
        builder.set_leaf(own, place(model, node));
        continue;
      }
      if (model.categories[column] > 0) {
        const auto codes = std::span(model.codes).first(model.code_starts[node + 1]).subspan(model.code_starts[node]);
        builder.set_categories(own, left, column, builder.set_of(codes));
      } else {
        builder.set_threshold(own, left, column, model.thresholds[node], model.missing_goes_left[node] != 0);
      }
      positions[model.left[node]] = left++;
      positions[model.right[node]] = left++;
    }
  }
}

/// Returns trees whose leaves each have the one value `number_of(model, leaf)`, in an output for each tree.
template <class NumberOf>
FlatEnsemble numbering_trees(const Trees& trees, const Signature& signature, const NumberOf& number_of) {
  FlatEnsemble flat;
  flat.baseline.resize(trees.count);
  add_trees(trees, signature, flat, [&](const Model& model, Index leaf) {
    flat.values.push_back(static_cast<double>(number_of(model, leaf)));
    return std::ssize(flat.values) - 1;
  });
  return flat;
}

/// Returns trees whose outputs are the mean target, or the shares of the classes from `first_class` on.
FlatEnsemble averaging_trees(const Trees& trees, const Signature& signature, Index first_class = 0,
                             std::vector<double>* covers = nullptr) {
  FlatEnsemble flat;
  flat.leaf_width = signature.has_means ? signature.outputs : signature.classes - first_class;
  flat.truth_width = signature.outputs;
  flat.baseline.resize(flat.leaf_width);
  flat.is_mean = true;
  if (signature.has_means) flat.values = huge_page_vector((trees.nodes + trees.count) / 2 * signature.outputs);
  // The pure leaves of a class share their values, which then stay in the cache.
  std::vector<Index> of_pure_leaves(signature.classes, -1);
  const auto place = [&](const Model& model, Index leaf) {
    const Index position = std::ssize(flat.values);
    if (!model.means.empty()) {
      for (Index output = 0; output < model.outputs; ++output)
        flat.values.push_back(model.means[leaf * model.outputs + output]);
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
  add_trees(trees, signature, flat, place, covers);
  return flat;
}

}  // namespace

Trees Trees::of(std::span<const Model> models) {
  Index nodes = 0;
  for (const Model& model : models) nodes += std::ssize(model.left);
  return {std::ssize(models), nodes, [models](Index number) -> const Model& { return models[number]; }};
}

PreparedMap prepare_prediction(const Trees& trees, PredictionKind prediction) {
  const Signature signature = Signature::of(trees);
  using enum ensemble::PredictionKind;
  if (prediction == PredictionKind::values) return ensemble::prepare(averaging_trees(trees, signature), margins);
  if (prediction == PredictionKind::leaves)
    return ensemble::prepare(numbering_trees(trees, signature, [](const Model& /*model*/, Index leaf) { return leaf; }),
                             integers);
  if (signature.has_means) throw InputError("A regression tree has no classes to predict.");
  if (signature.outputs > 1) throw InputError("A tree with several outputs has more than one class to predict.");
  // A single tree's leaves hold their classes, which spares a sum for each class.
  if (trees.count == 1) return ensemble::prepare(numbering_trees(trees, signature, heaviest_class), integers);
  return ensemble::prepare(averaging_trees(trees, signature), label);
}

PreparedMap prepare_out_of_bag(const Trees& trees, std::vector<Bootstrap> bootstraps, RowWeights weights) {
  FlatEnsemble flat = averaging_trees(trees, Signature::of(trees));
  if (std::ssize(bootstraps) != trees.count) throw InputError("Each tree of a forest needs a sample.");
  flat.bootstraps.items = std::move(bootstraps);
  flat.weights = std::move(weights);
  return ensemble::prepare(std::move(flat), ensemble::PredictionKind::margins_and_truth);
}

PreparedMap prepare_shap(const Trees& trees) {
  const Signature signature = Signature::of(trees);
  std::vector<double> covers;
  FlatEnsemble flat =
      averaging_trees(trees, signature, signature.classes == 2 && signature.outputs == 1 ? 1 : 0, &covers);
  for (double& value : flat.values) value /= static_cast<double>(trees.count);
  return ensemble::prepare_shap(std::move(flat), covers);
}

}  // namespace orefold::tree
