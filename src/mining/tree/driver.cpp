#include "mining/tree/driver.hpp"

#include <algorithm>

#include "core/require.hpp"
#include "engine/statistics/features.hpp"
#include "mining/tree/binned/binned_grower.hpp"
#include "mining/tree/binned/binned_rows.hpp"
#include "mining/tree/pruning.hpp"
#include "mining/tree/resident.hpp"
#include "mining/tree/sorted_lists.hpp"
#include "orefold/error.hpp"

namespace orefold::tree {
namespace {

/// Grows subtrees from sorted lists, one node after another.
class ExactGrower final : public SubtreeGrower {
 public:
  ExactGrower(Dataset& data, const Quantiser& quantiser) : data_(data), quantiser_(quantiser) {}

  NodeRowsPass pass() const override { return {{}, quantiser_, data_.type()}; }
  Place place() const override { return place_; }
  Index least_rows() const override { return 0; }
  Index most_rows() const override { return EntryLayout::most_rows(quantiser_.classes); }

  Index working_bytes(Index rows, Index /*all_rows*/) const override {
    return std::max(cpu_threads_ > 0 ? cpu_bytes(data_.columns(), cpu_threads_, rows) : 0,
                    has_gpu_ ? gpu_bytes(quantiser_.categories, quantiser_.classes, rows) : 0);
  }

  void grow(GrowingTree& tree, std::span<Node* const> nodes, NodeRowsGroup& gathered) override {
    for (Index number = 0; Node* node : nodes) {
      NodeRows& node_rows = gathered[number++];
      if (tree.may_split(*node)) finish(tree, *node, node_rows);
      node_rows.release();
      data_.context().count_pass();
    }
  }

 private:
  void finish(GrowingTree& tree, Node& node, NodeRows& node_rows) {
    Context& context = data_.context();
    node_rows.move_to(context, place_);
    if (place_ == host) return grow_on_cpu(context, tree, quantiser_.categories, node, node_rows.view());
    grow_on_gpu(context, place_, tree, quantiser_.categories, node, node_rows.view());
  }

  Dataset& data_;
  const Quantiser& quantiser_;
  Place place_ = quantiser_.classes <= max_gpu_classes ? data_.place() : host;
  int cpu_threads_ = static_cast<int>(data_.global_max(place_ == host ? data_.context().threads() : 0));
  bool has_gpu_ = data_.global_max(place_) != host;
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
  const auto columns = static_cast<std::int32_t>(data.columns());
  const ColumnSampler sampler{columns,
                              options.max_features > 0 ? static_cast<std::int32_t>(options.max_features) : columns};
  grown.tree = start_tree(data, grown.quantiser, options, sampler, RandomStream{options.seed});
  if (!grown.tree) refuse_weightless_rows();
  ExactGrower exact(data, grown.quantiser);
  BinnedGrower binned(data, grown.quantiser, false);
  const bool has_few_bins = options.max_bins > 0 && options.max_bins <= missing_cell;
  const bool is_binned = has_few_bins && data.global_max(exact.place()) == host;
  grow_hybrid(data, grown.quantiser, *grown.tree, is_binned ? static_cast<SubtreeGrower&>(binned) : exact, tuning);
  return grown;
}

}  // namespace

void check_options(const Options& options, const Dataset& data) {
  const bool is_regression = options.criterion == Criterion::squared_error;
  if (is_regression ? data.target_count() != 1 : !data.is_labelled())
    throw InputError("A tree needs one target for each row with the squared error, and otherwise a label.");
  check_categories(options.categories, data.columns());
  require_within<Index>("The number of classes", options.classes, 1, max_classes);
  require_within("max_depth", options.max_depth, 1, Options::unlimited);
  require_within("min_samples_split", options.min_samples_split, 2, Options::unlimited);
  require_within("min_samples_leaf", options.min_samples_leaf, 1, Options::unlimited);
  require_within("min_weight_fraction_leaf", options.min_weight_fraction_leaf, 0, 0.5);
  require_within("max_leaf_nodes", options.max_leaf_nodes, 2, Options::unlimited);
  require_within("min_impurity_decrease", options.min_impurity_decrease, 0, HUGE_VAL);
  require_within("ccp_alpha", options.ccp_alpha, 0, HUGE_VAL);
  if (options.max_bins != 0) require_within("max_bins", options.max_bins, 2, max_bins);
  if (options.max_features != 0) require_within("max_features", options.max_features, 1, data.columns());
  if (!options.class_weights.empty() && (is_regression || std::ssize(options.class_weights) != options.classes)) {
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
