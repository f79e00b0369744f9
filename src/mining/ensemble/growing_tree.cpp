#include "mining/ensemble/growing_tree.hpp"

#include <queue>

namespace orefold::ensemble {

GrowingTree::GrowingTree(const Options& options, const HistogramLayout& layout, const SplitRules& rules,
                         RandomStream random)
    : options_(options),
      columns_(layout.columns()),
      rules_(rules),
      random_(random),
      has_leaf_limit_(options.max_leaf_nodes < (Index{1} << std::min<Index>(options.max_depth, 62))) {}

void GrowingTree::start(const Sums& sums, Index squares) {
  Node& root = nodes_.emplace_back();
  root.sums = sums;
  root.sets.assign(options_.interactions.size() / columns_, 1);
  rules_.dispersion = static_cast<double>(squares) / std::max(static_cast<double>(sums.hessian), 1.0);
  choose_candidates(root);
}

bool GrowingTree::may_split(Index node) const {
  const Node& own = nodes_[node];
  return own.depth < options_.max_depth && static_cast<double>(own.sums.rows) >= 2 * rules_.least_rows &&
         static_cast<double>(own.sums.hessian) >= 2 * rules_.least_hessian;
}

std::pair<std::int32_t, std::int32_t> GrowingTree::smaller_and_larger(Index parent) const {
  const std::int32_t left = nodes_[parent].left;
  return nodes_[left].sums.rows <= nodes_[left + 1].sums.rows ? std::pair(left, left + 1) : std::pair(left + 1, left);
}

/// Replays best-first growth on the nodes that exist, and returns the ones that it splits, in order. After the first
/// whose children are unknown, the order is a guess, so it goes on only as far as `lookahead` allows.
std::vector<std::int32_t> GrowingTree::best_first(double lookahead) const {
  const auto is_later = [&](std::int32_t one, std::int32_t other) {
    return std::pair(nodes_[one].split.gain, nodes_[one].key) < std::pair(nodes_[other].split.gain, nodes_[other].key);
  };
  std::priority_queue<std::int32_t, std::vector<std::int32_t>, decltype(is_later)> leaves(is_later);
  const auto push = [&](std::int32_t node) {
    if (nodes_[node].split.column >= 0) leaves.push(node);
  };
  push(0);
  std::vector<std::int32_t> order;
  bool is_certain = true;
  for (Index end = options_.max_leaf_nodes - 1; std::ssize(order) < end && !leaves.empty();) {
    const std::int32_t left = nodes_[order.emplace_back(leaves.top())].left;
    leaves.pop();
    if (left > 0) {
      push(left);
      push(left + 1);
    } else if (std::exchange(is_certain, false)) {
      const auto remaining = static_cast<double>(std::min<Index>(end - std::ssize(order), INT32_MAX));
      end = std::ssize(order) + static_cast<Index>(lookahead * remaining);
    }
  }
  return order;
}

std::vector<std::int32_t> GrowingTree::split_next(double lookahead) {
  std::vector<std::int32_t> parents;
  if (has_leaf_limit_) {
    parents = best_first(lookahead);
    std::erase_if(parents, [&](std::int32_t node) { return nodes_[node].left > 0; });
  }
  for (; !has_leaf_limit_ && first_unvisited_ < size(); ++first_unvisited_) {
    if (nodes_[first_unvisited_].split.column >= 0) parents.push_back(static_cast<std::int32_t>(first_unvisited_));
  }
  for (const std::int32_t parent : parents) split(parent);
  return parents;
}

void GrowingTree::split(std::int32_t parent) {
  Node& own = nodes_[parent];
  own.left = static_cast<std::int32_t>(size());
  const Sums left = own.split.left;
  const Sums right = own.sums - left;
  for (const bool is_left : {true, false}) {
    Node& child = nodes_.emplace_back();
    child.sums = is_left ? left : right;
    child.bounds =
        own.bounds.of_child(rules_.sign_of(own.split.column), is_left, rules_.value_of(left), rules_.value_of(right));
    child.depth = own.depth + 1;
    child.key = RandomStream{own.key}.branch(is_left ? 0 : 1).key;
    child.sets = own.sets;
    for (Index set = 0; set < std::ssize(child.sets); ++set)
      child.sets[set] &= options_.interactions[set * columns_ + own.split.column];
    if (may_split(size() - 1)) choose_candidates(child);
  }
  own.candidates = {};
}

void GrowingTree::choose_candidates(Node& node) const {
  if (node.sets.empty() && options_.max_features >= 1) return;
  std::vector<Index> allowed;
  for (Index column = 0; column < columns_; ++column) {
    bool is_allowed = node.sets.empty();
    for (Index set = 0; set < std::ssize(node.sets); ++set)
      is_allowed |= (node.sets[set] & options_.interactions[set * columns_ + column]) != 0;
    if (is_allowed) allowed.push_back(column);
  }
  const Index count = std::ssize(allowed);
  const auto wanted = static_cast<Index>(std::ceil(options_.max_features * static_cast<double>(count)));
  const RandomStream draws{scramble(random_.key ^ node.key)};
  node.candidates.resize(columns_);
  for (Index drawn = 0; drawn < std::min(wanted, count); ++drawn) {
    std::swap(allowed[drawn], allowed[drawn + draws.bits(drawn) % (count - drawn)]);
    node.candidates[allowed[drawn]] = 1;
  }
}

std::vector<BinnedNode> GrowingTree::all_nodes() const {
  std::vector<BinnedNode> all(size());
  for (Index node = 0; node < size(); ++node) {
    const Node& own = nodes_[node];
    if (own.left > 0) all[node] = {own.split.left_bins, own.split.column, own.left};
  }
  return all;
}

GrowingTree::Finished GrowingTree::finished() const {
  std::vector<bool> is_kept(size(), !has_leaf_limit_);
  for (const std::int32_t node : has_leaf_limit_ ? best_first(1) : std::vector<std::int32_t>()) is_kept[node] = true;
  Finished tree{{}, {0}};
  for (std::size_t at = 0; at < tree.sources.size(); ++at) {
    const Node& own = nodes_[tree.sources[at]];
    BinnedNode& node = tree.nodes.emplace_back();
    if (own.left == 0 || !is_kept[tree.sources[at]]) continue;
    node = {own.split.left_bins, own.split.column, static_cast<std::int32_t>(tree.sources.size())};
    tree.sources.insert(tree.sources.end(), {own.left, own.left + 1});
  }
  return tree;
}

}  // namespace orefold::ensemble
