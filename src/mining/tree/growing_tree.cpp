#include "mining/tree/growing_tree.hpp"

#include <algorithm>
#include <functional>

namespace orefold::tree {

GrowingTree::GrowingTree(Context& context, const Options& options, const Totals& all, const Totals& class_rows)
    : options_(options), budget_(context.budget(host)), arenas_(context.threads()) {
  const auto weight = static_cast<double>(weight_of(all));
  const auto min_weight = static_cast<Weight>(std::ceil(options.min_weight_fraction_leaf * weight));
  params_ = {{options.criterion, options.min_samples_leaf, std::max<Weight>(min_weight, 1)}};
  for (Index label = 0; label < options.classes; ++label) {
    params_.mean_weights.push_back(static_cast<double>(all[label]) /
                                   std::max(static_cast<double>(class_rows[label]), 1.0));
  }
  params_.grows_pure_leaves = options.max_depth == Options::unlimited && options.max_leaf_nodes == Options::unlimited &&
                              options.min_samples_split == 2 && options.min_samples_leaf == 1 && min_weight <= 1;
  min_gain_ = options.min_impurity_decrease * weight;
  root_ = &add(all, nullptr, 0);
}

bool GrowingTree::may_split(const Node& node) const {
  const Weight weight = weight_of(node.totals);
  const bool is_mixed = *std::max_element(node.totals.begin(), node.totals.end() - 1) < weight;
  const bool has_enough = node.rows() >= options_.min_samples_split && node.rows() / 2 >= params_.min_rows &&
                          weight / 2 >= params_.min_weight;
  const bool may_gain = node.cost + tolerance_for(weight) >= min_gain_ &&
                        std::min(node.priority, node.cost) >= least_priority_.load(std::memory_order_relaxed);
  return node.depth < options_.max_depth && is_mixed && has_enough && may_gain;
}

bool GrowingTree::split(Node& node, SplitCondition condition, Totals left, bool has_missing, int worker) {
  Totals right(left.size());
  std::ranges::transform(node.totals, left, right.begin(), std::minus{});
  if (!has_missing && condition.codes.empty()) condition.missing_goes_left = weight_of(left) > weight_of(right);
  node.left = &add(std::move(left), &node, worker);
  node.right = &add(std::move(right), &node, worker);
  const double priority = std::min(node.priority, node.gain());
  if (node.gain() + tolerance_for(weight_of(node.totals)) < min_gain_ || !is_among_best(priority)) {
    node.cut();
    return false;
  }
  charge_memory(2 * std::ssize(condition.codes) * Index{sizeof(std::int32_t)}, worker);
  node.saw_missing = has_missing && condition.codes.empty();
  node.condition = std::move(condition);
  node.left->priority = node.right->priority = priority;
  return true;
}

Node& GrowingTree::add(Totals totals, Node* parent, int worker) {
  // A node is charged twice, because the finished model is a second copy.
  charge_memory(2 * (Index{sizeof(Node)} + std::ssize(totals) * Index{sizeof(Weight)}), worker);
  const double cost = cost_of(options_.criterion, totals);
  const Index depth = parent != nullptr ? parent->depth + 1 : 0;
  return arenas_[worker].nodes.emplace_back(Node{std::move(totals), cost, parent, depth});
}

void GrowingTree::charge_memory(Index bytes, int worker) {
  constexpr Index instalment = Index{16} << 10;
  Arena& arena = arenas_[worker];
  if (arena.bytes_left < bytes) {
    const Index more = std::max(bytes, instalment);
    arena.memory.push_back(budget_.reserve(more, "more nodes of the tree, which max_depth would limit"));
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
