#include "mining/tree/growing_tree.hpp"

#include <algorithm>
#include <functional>

namespace orefold::tree {

namespace {

constexpr std::string_view more_nodes = "more nodes of the tree, which max_depth would limit";

}  // namespace

GrowingTree::Chunk::Chunk(Budget& budget, Index capacity)
    : memory_(budget.allocate(capacity * Index{sizeof(Node)}, more_nodes)), capacity_(capacity) {}

GrowingTree::GrowingTree(Context& context, const Options& options, const ColumnSampler& columns, RandomStream random,
                         const RootSums& root)
    : options_(options), budget_(context.budget(host)), arenas_(context.threads()) {
  const Weight whole = root.totals.empty() ? root.targets.sums.weight : weight_of(root.totals);
  const auto weight = static_cast<double>(whole);
  params_ = {{searched_criterion(options.criterion), options.min_samples_leaf,
              min_weight_for(options.min_weight_fraction_leaf, whole)}};
  params_.columns = columns;
  params_.outputs = root.outputs;
  const Totals totals = root.totals.empty() ? Totals(3) : root.totals;
  if (root.class_rows.empty())
    params_.mean_weights.assign(totals.size() - 1, weight / static_cast<double>(root.rows()));
  for (Index label = 0; label + 1 < std::ssize(totals) && !root.class_rows.empty(); ++label) {
    params_.mean_weights.push_back(static_cast<double>(root.totals[label]) /
                                   std::max(static_cast<double>(root.class_rows[label]), 1.0));
  }
  params_.grows_pure_leaves = options.max_depth == Options::unlimited && options.max_leaf_nodes == Options::unlimited &&
                              options.min_samples_split == 2 && options.min_samples_leaf == 1 &&
                              params_.min_weight == 1;
  min_gain_ = options.min_impurity_decrease * weight;
  root_ = &add(totals, nullptr, random, 0);
  if (root.totals.empty()) set_targets(*root_, root.targets);
  if (root.summary) set_summary(*root_, *root.summary, 0);
}

std::vector<bool> GrowingTree::drawn_columns(const Node& node) const {
  std::vector<bool> flags(params_.columns.columns);
  const ColumnSampler& sampler = params_.columns;
  const ColumnDraws draws = sampler.draws_of(node.random);
  for (Index at = 0; at < sampler.size_of(node.draw); ++at)
    flags[draws[node.draw * Index{sampler.per_draw} + at]] = true;
  return flags;
}

bool GrowingTree::draw_again(Node& node) const {
  if (params_.columns.has_draw(++node.draw)) return true;
  if (!params_.columns.is_for_forest || node.ignores_bins ||
      !outgrows_bins(params_, node.rows(), weight_of(node.totals)))
    return false;
  node.draw = 0;
  node.ignores_bins = true;
  return true;
}

void GrowingTree::set_targets(Node& node, const TargetMoments& moments) {
  const auto& [range, sums] = moments;
  node.targets = range;
  node.totals = {sums.weight - sums.upper, sums.upper, sums.rows};
  node.dispersion = moments.most_squares() > 0 ? moments.squares() / moments.most_squares() : 1;
  node.cost = moments.squared_error();
}

void GrowingTree::set_summary(Node& node, NodeSummary summary, int worker) {
  charge_memory(Index{sizeof(NodeDetails)} + 2 * params_.outputs * Index{sizeof(double)}, worker);
  node.totals = std::move(summary.totals);
  node.targets = summary.targets;
  node.details = std::make_unique<NodeDetails>(std::move(summary.details));
  node.cost = summary.cost;
  node.dispersion = summary.dispersion;
}

/// Below a split on a constrained column, each side's values stay on their side of the middle of the two children's.
void GrowingTree::constrain_children(Node& node, std::int32_t column) const {
  NodeDetails& left = *node.left->details;
  NodeDetails& right = *node.right->details;
  const TargetRange allowed = left.allowed = right.allowed = node.details->allowed;
  if (const std::int8_t direction = options_.monotonic[column]; direction != 0) {
    const double middle = left.values[0] / 2 + right.values[0] / 2;
    (direction > 0 ? left : right).allowed.high = (direction > 0 ? right : left).allowed.low =
        std::clamp(has_targets() ? middle : shortened(middle), allowed.low, allowed.high);
  }
  for (NodeDetails* child : {&left, &right})
    child->values[0] = std::clamp(child->values[0], child->allowed.low, child->allowed.high);
}

/// Returns the cost that one unit stands for, in the search for a node's split.
double GrowingTree::cost_unit(const Node& node) const {
  const double width = node.targets.high - node.targets.low;
  return has_targets() ? width * width / 2 : 1;
}

double GrowingTree::gain_tolerance(const Node& node) const {
  return node.details ? tolerance_for(1) * node.cost : tolerance_for(weight_of(node.totals)) * cost_unit(node);
}

bool GrowingTree::may_split(const Node& node) const {
  const Weight weight = weight_of(node.totals);
  const bool is_mixed =
      node.details ? node.cost > 0 : *std::max_element(node.totals.begin(), node.totals.end() - 1) < weight;
  const bool has_enough = node.rows() >= options_.min_samples_split && node.rows() / 2 >= params_.min_rows &&
                          weight / 2 >= params_.min_weight;
  const bool may_gain = node.cost + gain_tolerance(node) >= min_gain_ &&
                        std::min(node.priority, node.cost) >= least_priority_.load(std::memory_order_relaxed);
  return node.depth < options_.max_depth && is_mixed && has_enough && may_gain;
}

bool GrowingTree::split(Node& node, SplitCondition condition, Totals left, bool has_missing, int worker,
                        std::span<NodeSummary> summaries) {
  Totals right(left.size());
  std::ranges::transform(node.totals, left, right.begin(), std::minus{});
  if (!has_missing && condition.codes.empty()) condition.missing_goes_left = weight_of(left) > weight_of(right);
  node.left = &add(std::move(left), &node, child_stream(node.random, 0), worker);
  node.right = &add(std::move(right), &node, child_stream(node.random, 1), worker);
  if (!summaries.empty()) {
    set_summary(*node.left, std::move(summaries[0]), worker);
    set_summary(*node.right, std::move(summaries[1]), worker);
    if (!options_.monotonic.empty()) constrain_children(node, condition.column);
  }
  const bool is_scaled = has_targets() && summaries.empty();
  const double unsplit = is_scaled ? cost_of(Criterion::gini, node.totals) : node.cost;
  node.gain = std::max(unsplit - node.left->cost - node.right->cost, 0.0) * (is_scaled ? cost_unit(node) : 1);
  // Rounding could put a regression tree's gain above the cost, which `may_split` takes as its bound.
  node.gain = std::min(node.gain, node.cost);
  const double priority = std::min(node.priority, node.gain);
  if (node.gain + gain_tolerance(node) < min_gain_ || !is_among_best(priority)) {
    node.cut();
    return false;
  }
  charge_memory(2 * std::ssize(condition.codes) * Index{sizeof(std::int32_t)}, worker);
  node.saw_missing = has_missing && condition.codes.empty();
  node.condition = std::move(condition);
  node.left->priority = node.right->priority = priority;
  return true;
}

Node& GrowingTree::add(Totals totals, Node* parent, RandomStream random, int worker) {
  charge_memory(node_bytes(std::ssize(totals) - 1) - Index{sizeof(Node)}, worker);
  Arena& arena = arenas_[worker];
  if (arena.chunks.empty() || arena.chunks.back().is_full())
    arena.chunks.emplace_back(budget_, std::clamp<Index>(arena.nodes, 32, 2048));
  ++arena.nodes;
  Node& node = arena.chunks.back().add();
  node.cost = cost_of(params_.criterion, totals);
  node.totals = std::move(totals);
  node.random = random;
  node.parent = parent;
  node.ignores_bins = parent != nullptr && parent->ignores_bins;
  node.depth = parent != nullptr ? parent->depth + 1 : 0;
  return node;
}

void GrowingTree::charge_memory(Index bytes, int worker) {
  constexpr Index instalment = Index{16} << 10;
  Arena& arena = arenas_[worker];
  if (arena.bytes_left < bytes) {
    const Index more = std::max(bytes, instalment);
    arena.memory.push_back(budget_.reserve(more, more_nodes));
    arena.bytes_left += more;
  }
  arena.bytes_left -= bytes;
}

bool GrowingTree::is_among_best(double priority) {
  if (options_.max_leaf_nodes == Options::unlimited) return true;
  const std::scoped_lock lock(mutex_);
  if (priority < least_priority_) return false;
  priorities_.push(priority);
  if (std::ssize(priorities_) == options_.max_leaf_nodes) priorities_.pop();
  if (std::ssize(priorities_) == options_.max_leaf_nodes - 1) least_priority_ = priorities_.top();
  return true;
}

}  // namespace orefold::tree
