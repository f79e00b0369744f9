#include "mining/tree/driver.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "core/require.hpp"
#include "engine/statistics/features.hpp"
#include "mining/tree/pruning.hpp"
#include "mining/tree/resident.hpp"
#include "mining/tree/sorted_lists.hpp"
#include "orefold/error.hpp"

namespace orefold::tree {
namespace {

void check_options(const Options& options, Index columns) {
  check_categories(options.categories, columns);
  require_within<Index>("The number of classes", options.classes, 1, max_classes);
  require_within("max_depth", options.max_depth, 1, Options::unlimited);
  require_within("min_samples_split", options.min_samples_split, 2, Options::unlimited);
  require_within("min_samples_leaf", options.min_samples_leaf, 1, Options::unlimited);
  require_within("min_weight_fraction_leaf", options.min_weight_fraction_leaf, 0, 0.5);
  require_within("max_leaf_nodes", options.max_leaf_nodes, 2, Options::unlimited);
  require_within("min_impurity_decrease", options.min_impurity_decrease, 0, HUGE_VAL);
  require_within("ccp_alpha", options.ccp_alpha, 0, HUGE_VAL);
  if (options.max_bins != 0) require_within("max_bins", options.max_bins, 2, max_bins);
  if (!options.class_weights.empty() && std::ssize(options.class_weights) != options.classes) {
    throw InputError(
        message("There are ", options.class_weights.size(), " class weights for ", options.classes, " classes."));
  }
  for (const double weight : options.class_weights) require_within("A class's weight", weight, 0, max_weight);
}

/// Grows a tree by RF-hybrid. Passes split the nodes that are too large for memory, and the others are gathered and
/// finished in memory.
class Driver {
 public:
  Driver(Dataset& data, const Options& options, const Tuning& tuning)
      : data_(data), context_(data.context()), tuning_(tuning), quantiser_(read(options)), tree_(start(options)) {
    if (tree_.may_split(root())) waiting_.push_back({&root(), {}});
    while (!waiting_.empty()) advance();
    if (options.max_leaf_nodes != Options::unlimited) keep_best(root(), options.max_leaf_nodes);
  }

  Node& root() { return tree_.root(); }
  double weight() { return static_cast<double>(weight_of(root().totals)); }
  Model model() { return model_of(preorder(root()), quantiser_); }

 private:
  Quantiser read(const Options& options) {
    check_options(options, data_.columns());
    context_.begin_stage("Checking", 2);
    return Quantiser::of(data_, options);
  }

  GrowingTree start(const Options& options) {
    const Totals totals = count_classes(data_, quantiser_);
    if (totals.back() == 0) throw InputError("class_weight and sample_weight leave every row a weight of zero.");
    const bool needs_rows =
        quantiser_.is_weighted() && std::ranges::max(quantiser_.categories) >= max_enumerated_categories;
    return {context_, options, totals, needs_rows ? count_classes(data_, quantiser_.counting_rows()) : totals};
  }

  Place resident_place() const { return quantiser_.classes <= max_gpu_classes ? data_.place() : host; }

  Index gathered_bytes(const Node& node) const {
    return node.rows() * NodeRowsShape{data_.type(), data_.columns(), quantiser_.is_weighted()}.row_bytes();
  }

  /// Returns the working memory of whichever rank needs most, so that all ranks gather the same nodes.
  Index working_bytes(const Node& node) const {
    return std::max(cpu_threads_ > 0 ? cpu_bytes(data_.columns(), cpu_threads_, node.rows()) : 0,
                    has_gpu_ ? gpu_bytes(quantiser_.categories, quantiser_.classes, node.rows()) : 0);
  }

  void advance() {
    // The last third is for reading rows, and for the tree.
    const Index room = data_.reduction_memory() / 3 * 2;
    const Index most_rows = std::min(tuning_.most_gathered_rows, EntryLayout::most_rows(quantiser_.classes));
    const auto fits = [&](const FrontierNode& frontier) {
      return frontier.node->rows() <= most_rows &&
             gathered_bytes(*frontier.node) + working_bytes(*frontier.node) <= room;
    };
    const auto large = std::ranges::stable_partition(waiting_, fits);
    if (large.empty()) return finish_some(room);
    std::vector<FrontierNode> level(std::move_iterator(large.begin()), std::move_iterator(large.end()));
    waiting_.erase(large.begin(), large.end());
    std::ranges::move(split_by_passes(data_, quantiser_, tree_, tuning_.strategy, std::move(level)),
                      std::back_inserter(waiting_));
  }

  /// Gathers, in one pass, as many nodes as leave room to work on the largest, and grows their subtrees.
  void finish_some(Index room) {
    std::ranges::sort(waiting_, std::greater{}, [](const FrontierNode& frontier) { return frontier.node->rows(); });
    room -= working_bytes(*waiting_.front().node);
    std::vector<Node*> nodes;
    NodeRowsPass pass{{}, quantiser_, data_.type()};
    for (FrontierNode& frontier : waiting_) {
      if (gathered_bytes(*frontier.node) > room) continue;
      room -= gathered_bytes(*frontier.node);
      pass.sizes.push_back(frontier.node->rows());
      nodes.push_back(std::exchange(frontier.node, nullptr));
    }
    std::erase_if(waiting_, [](const FrontierNode& frontier) { return frontier.node == nullptr; });
    PathsToNodes paths(root(), nodes, quantiser_);
    pass.flat_tree = std::move(paths.flat_tree);
    pass.slots.assign(paths.targets.begin(), paths.targets.end());

    context_.begin_stage("Growing", 1 + static_cast<int>(nodes.size()));
    // The working memory is reserved first, because a pass may take what is spare for its caches.
    Reservation held =
        context_.budget(resident_place()).reserve(working_bytes(*nodes.front()), "the sorted rows of a node");
    const Reduction gathered = data_.fold(pass);
    held = {};
    for (Index number = 0; Node* node : nodes) {
      NodeRows& node_rows = gathered.get<NodeRowsGroup>()[number++];
      require_unchanged(node_rows.rows() == node->rows());
      if (tree_.may_split(*node)) finish(*node, node_rows);
      node_rows.release();
      context_.count_pass();
    }
  }

  void finish(Node& node, NodeRows& node_rows) {
    node_rows.move_to(context_, resident_place());
    if (resident_place() == host) return grow_on_cpu(context_, tree_, quantiser_.categories, node, node_rows.view());
    grow_on_gpu(context_, resident_place(), tree_, quantiser_.categories, node, node_rows.view());
  }

  Dataset& data_;
  Context& context_;
  Tuning tuning_;
  Quantiser quantiser_;
  int cpu_threads_ = static_cast<int>(data_.global_max(resident_place() == host ? context_.threads() : 0));
  bool has_gpu_ = data_.global_max(resident_place()) != host;
  GrowingTree tree_;
  std::vector<FrontierNode> waiting_;
};

void write_prediction(const Model& model, Index node, PredictionKind prediction, std::int32_t* out) {
  const auto weights = std::span(model.weights).subspan(node * model.classes, model.classes);
  if (prediction == PredictionKind::leaf) *out = static_cast<std::int32_t>(node);
  if (prediction == PredictionKind::label)
    *out = static_cast<Label>(std::ranges::max_element(weights) - weights.begin());
  if (prediction != PredictionKind::probabilities) return;
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (const double weight : weights) {
    const double share = weight / total;
    std::memcpy(std::exchange(out, out + 2), &share, sizeof share);
  }
}

LeafPass leaf_pass(const Model& model, PredictionKind prediction) {
  check(model);
  LeafPass pass{flatten(model), prediction == PredictionKind::probabilities ? Index{2} * model.classes : 1};
  pass.predictions.resize(model.left.size() * pass.words);
  for (Index node = 0; node < std::ssize(model.left); ++node) {
    if (model.left[node] < 0) write_prediction(model, node, prediction, &pass.predictions[node * pass.words]);
  }
  return pass;
}

}  // namespace

Model grow(Dataset& data, const Options& options, const Tuning& tuning) {
  Driver driver(data, options, tuning);
  if (options.ccp_alpha > 0) {
    const double weight = driver.weight();
    for (const Link& link : links_of(driver.root())) {
      if (link.alpha() / weight <= options.ccp_alpha) link.node->cut();
    }
  }
  return driver.model();
}

PruningPath pruning_path(Dataset& data, const Options& options) {
  Driver driver(data, options, {});
  double cost = 0;
  for (const Node* node : preorder(driver.root())) cost += node->is_leaf() ? node->cost : 0;
  const double weight = driver.weight();
  PruningPath path{{0}, {cost / weight}};
  for (const Link& link : links_of(driver.root())) {
    cost += link.gain;
    path.alphas.push_back(link.alpha() / weight);
    path.impurities.push_back(cost / weight);
  }
  return path;
}

Predictor::Predictor(const Model& model, PredictionKind prediction)
    : columns_(std::ssize(model.categories)), pass_(leaf_pass(model, prediction)) {
  if (prediction == PredictionKind::probabilities) width_ = model.classes;
}

void Predictor::predict(Dataset& data, Sink& sink) const {
  require_columns(data, columns_);
  data.context().begin_stage("Predicting", 2);
  validate_input(data, any_finite, true);
  data.map(pass_, sink);
}

}  // namespace orefold::tree
