#include "mining/tree/driver.hpp"

#include <algorithm>

#include "core/require.hpp"
#include "engine/statistics/features.hpp"
#include "mining/tree/binned/binned_grower.hpp"
#include "mining/tree/binned/binned_rows.hpp"
#include "mining/tree/entries/entry_grower.hpp"
#include "mining/tree/pruning.hpp"
#include "mining/tree/resident.hpp"
#include "mining/tree/sorted_lists.hpp"
#include "orefold/error.hpp"

namespace orefold::tree {
namespace {

/// Grows subtrees from sorted lists, one node after another.
class ExactGrower final : public DenseGrower {
 public:
  ExactGrower(Dataset& data, const Quantiser& quantiser) : DenseGrower(data, quantiser, false) {}

  Place place() const override { return place_; }
  Index least_rows() const override { return 0; }
  Index most_rows() const override { return EntryLayout::most_rows(quantiser().classes); }

 private:
  Index working_bytes(Index rows, Index /*all_rows*/) const override {
    return std::max(cpu_threads_ > 0 ? cpu_bytes(data().columns(), cpu_threads_, rows) : 0,
                    has_gpu_ ? gpu_bytes(quantiser().categories, quantiser().classes, rows) : 0);
  }

  void grow(GrowingTree& tree, std::span<Node* const> nodes, NodeRowsGroup& gathered) override {
    for (Index number = 0; Node* node : nodes) {
      NodeRows& node_rows = gathered[number++];
      if (tree.may_split(*node)) grow_subtree(tree, *node, node_rows);
      node_rows.release();
      data().context().count_pass();
    }
  }

  void grow_subtree(GrowingTree& tree, Node& node, NodeRows& node_rows) {
    Context& context = data().context();
    node_rows.move_to(context, place_);
    if (place_ == host) return grow_on_cpu(context, tree, quantiser().categories, node, node_rows.view());
    grow_on_gpu(context, place_, tree, quantiser().categories, node, node_rows.view());
  }

  Place place_ = quantiser().classes <= max_gpu_classes ? data().place() : host;
  int cpu_threads_ = static_cast<int>(data().global_max(place_ == host ? data().context().threads() : 0));
  bool has_gpu_ = data().global_max(place_) != host;
};

/// Holds a tree that is grown, and not yet pruned by `ccp_alpha`.
struct GrownTree {
  Quantiser quantiser;
  std::unique_ptr<GrowingTree> tree;
};

GrownTree grow_unpruned(Dataset& data, const Options& options, const Tuning& tuning) {
  check_options(options, data);
  data.context().begin_stage("Checking", 2);
  GrownTree grown{Quantiser::of(data, options), nullptr};
  const auto columns = static_cast<std::int32_t>(data.width());
  const ColumnSampler sampler{columns,
                              options.max_features > 0 ? static_cast<std::int32_t>(options.max_features) : columns};
  if (!grown.quantiser.is_basic) {
    grown.tree = grow_from_entries(data, grown.quantiser, options, sampler, RandomStream{options.seed});
    return grown;
  }
  grown.tree = start_tree(data, grown.quantiser, options, sampler, RandomStream{options.seed});
  if (!grown.tree) refuse_weightless_rows();
  if (data.is_sparse()) {
    EntryGrower subtrees(data, grown.quantiser, false);
    grow_hybrid(data, grown.quantiser, *grown.tree, subtrees, tuning);
    return grown;
  }
  ExactGrower exact(data, grown.quantiser);
  BinnedGrower binned(data, grown.quantiser, false);
  const bool has_few_bins = options.max_bins > 0 && options.max_bins <= missing_cell;
  const bool is_binned = has_few_bins && data.global_max(exact.place()) == host;
  grow_hybrid(data, grown.quantiser, *grown.tree, is_binned ? static_cast<SubtreeGrower&>(binned) : exact, tuning);
  return grown;
}

void check_categorical_columns(const Options& options, const Dataset& data) {
  check_categories(options.categories, data.width());
  if (options.categories.empty() || std::ranges::max(options.categories) == 0) return;
  if (data.is_sparse()) throw InputError("Sparse rows cannot have categorical features.");
  if (options.criterion == Criterion::absolute_error)
    throw InputError("criterion='absolute_error' cannot split categorical features. Encode them as numbers.");
}

void check_monotonic(const Options& options, const Dataset& data) {
  if (options.monotonic.empty()) return;
  if (std::ssize(options.monotonic) != data.width()) {
    throw InputError(
        message("There are ", options.monotonic.size(), " monotonic constraints for ", data.width(), " columns."));
  }
  if (data.target_count() > 1) throw InputError("Monotonic constraints are not supported with several outputs.");
  if (!is_for_targets(options.criterion) && options.classes != 2)
    throw InputError(message("Monotonic constraints need two classes, not ", options.classes, "."));
  for (std::size_t column = 0; column < options.monotonic.size(); ++column) {
    require_within<int>("A monotonic constraint", options.monotonic[column], -1, 1);
    if (options.monotonic[column] != 0 && !options.categories.empty() && options.categories[column] > 0)
      throw InputError("Categorical features cannot have monotonic constraints.");
  }
}

}  // namespace

void check_options(const Options& options, const Dataset& data) {
  const bool is_regression = is_for_targets(options.criterion);
  if (data.is_labelled() ? is_regression || data.target_count() > 0 : data.target_count() < (is_regression ? 1 : 2))
    throw InputError("A regression tree needs targets, and any other a label or the classes of several outputs.");
  check_categorical_columns(options, data);
  check_monotonic(options, data);
  require_within<Index>("The number of outputs", data.target_count(), 0, max_classes / 2);
  require_within<Index>("The number of classes", options.classes, 1, max_classes);
  require_within("max_depth", options.max_depth, 1, Options::unlimited);
  require_within("min_samples_split", options.min_samples_split, 2, Options::unlimited);
  require_within("min_samples_leaf", options.min_samples_leaf, 1, Options::unlimited);
  require_within("min_weight_fraction_leaf", options.min_weight_fraction_leaf, 0, 0.5);
  require_within("max_leaf_nodes", options.max_leaf_nodes, 2, Options::unlimited);
  require_within("min_impurity_decrease", options.min_impurity_decrease, 0, HUGE_VAL);
  require_within("ccp_alpha", options.ccp_alpha, 0, HUGE_VAL);
  if (options.max_bins != 0) require_within("max_bins", options.max_bins, 2, max_bins);
  if (options.max_features != 0) require_within("max_features", options.max_features, 1, data.width());
  if (!options.class_weights.empty() && (!data.is_labelled() || std::ssize(options.class_weights) != options.classes)) {
    throw InputError(message("There are ", options.class_weights.size(), " class weights for ",
                             is_regression ? 0 : options.classes, " classes."));
  }
  for (const double weight : options.class_weights) require_within("A class's weight", weight, 0, max_weight);
}

Model grow(Dataset& data, const Options& options, const Tuning& tuning) {
  const GrownTree grown = grow_unpruned(data, options, tuning);
  return pruned_model(*grown.tree, grown.quantiser);
}

PruningPath pruning_path(Dataset& data, const Options& options) {
  const GrownTree grown = grow_unpruned(data, options, {});
  Node& root = grown.tree->root();
  keep_best(root, options.max_leaf_nodes);
  double cost = 0;
  for (const Node* node : preorder(root)) cost += node->is_leaf() ? node->cost : 0;
  const auto weight = static_cast<double>(weight_of(root.totals));
  PruningPath path{{0}, {cost / weight}};
  for (const Link& link : links_of(root)) {
    cost += link.gain;
    path.alphas.push_back(link.alpha() / weight);
    path.impurities.push_back(cost / weight);
  }
  return path;
}

}  // namespace orefold::tree
