#pragma once

#include <deque>
#include <mutex>
#include <queue>

#include "core/context.hpp"
#include "mining/tree/best_split.hpp"

namespace orefold::tree {

/// Holds one node of a growing tree. Its cost is its weight times its impurity.
struct Node {
  Totals totals;
  double cost = 0;
  Node* parent = nullptr;
  Index depth = 0;
  double priority = HUGE_VAL;  ///< This is the least gain of the splits that lead here.
  SplitCondition condition{};
  bool saw_missing = false;
  Node* left = nullptr;
  Node* right = nullptr;

  Index rows() const { return totals.back(); }
  bool is_leaf() const { return left == nullptr; }
  double gain() const { return std::max(cost - left->cost - right->cost, 0.0); }
  void cut() { left = right = nullptr; }
};

/// Owns the nodes of a tree while it grows, and applies the stopping criteria. Workers may split different nodes at
/// once.
class GrowingTree {
 public:
  /// `all` has the weight of each class, and `class_rows` has its number of rows.
  GrowingTree(Context& context, const Options& options, const Totals& all, const Totals& class_rows);

  const Options& options() const { return options_; }
  const HostSplitParams& params() const { return params_; }
  Node& root() { return *root_; }

  bool may_split(const Node& node) const;

  /// Gives the node its children, unless the split gains too little. `left` has a lane for every class.
  bool split(Node& node, SplitCondition condition, Totals left, bool has_missing, int worker);

 private:
  struct alignas(64) Arena {
    std::deque<Node> nodes;
    std::vector<Reservation> memory;
    Index bytes_left = 0;
  };

  Node& add(Totals totals, Node* parent, int worker);
  void charge_memory(Index bytes, int worker);
  bool is_among_best(double priority);

  const Options& options_;
  Budget& budget_;
  HostSplitParams params_;
  double min_gain_;
  std::vector<Arena> arenas_;
  Node* root_;

  // With a limit on the leaves, best-first growth would take only the splits with the highest priorities.
  std::mutex mutex_;
  std::priority_queue<double, std::vector<double>, std::greater<>> priorities_;
  std::atomic<double> least_priority_{0};
};

/// Returns the nodes in preorder, left child first. It visits a node's children only if `descends(node)` is true.
template <class Descends>
std::vector<Node*> preorder(Node& root, const Descends& descends) {
  std::vector<Node*> order;
  for (std::vector<Node*> stack{&root}; !stack.empty();) {
    Node* node = order.emplace_back(stack.back());
    stack.pop_back();
    if (descends(*node)) stack.insert(stack.end(), {node->right, node->left});
  }
  return order;
}

inline std::vector<Node*> preorder(Node& root) {
  return preorder(root, [](const Node& node) { return !node.is_leaf(); });
}

}  // namespace orefold::tree
