#pragma once

#include <deque>
#include <mutex>
#include <queue>

#include "core/context.hpp"
#include "mining/tree/contest.hpp"

namespace orefold::tree {

struct Node {
  Totals totals;
  double cost = 0;
  Node* parent = nullptr;
  Index depth = 0;
  double priority = HUGE_VAL;  ///< The least gain of the splits that lead here.
  Rule rule{};
  bool saw_missing = false;
  Node* left = nullptr;
  Node* right = nullptr;

  Index rows() const { return totals.back(); }
  bool is_leaf() const { return left == nullptr; }
  double gain() const { return std::max(cost - left->cost - right->cost, 0.0); }
  void cut() { left = right = nullptr; }
};

/// A growing tree, and the rules that stop it. Workers may split different nodes at once.
class Growth {
 public:
  /// `class_rows` has the number of rows of each class, where `all` has their weight.
  Growth(Context& context, const Options& options, const Totals& all, const Totals& class_rows);

  const Options& options() const { return options_; }
  const HostRules& rules() const { return rules_; }
  Node& root() { return *root_; }

  bool may_split(const Node& node) const;

  /// Gives the node its children, unless the split gains too little. `left` has all the classes.
  bool split(Node& node, Rule rule, Totals left, bool has_missing, int worker);

 private:
  struct alignas(64) Arena {
    std::deque<Node> nodes;
    std::vector<Reservation> memory;
    Index bytes_left = 0;
  };

  Node& add(Totals totals, Node* parent, int worker);
  void pay(Index bytes, int worker);
  bool earns_a_place(double priority);

  const Options& options_;
  Budget& budget_;
  HostRules rules_;
  double least_gain_;
  std::vector<Arena> arenas_;
  Node* root_;

  // With a limit on the leaves, best-first growth would take only the splits with the highest priorities.
  std::mutex mutex_;
  std::priority_queue<double, std::vector<double>, std::greater<>> priorities_;
  std::atomic<double> least_priority_{0};
};

/// The nodes in the order of a walk that goes left first, and enters only those that it `descends` into.
template <class Descends>
std::vector<Node*> walk(Node& root, const Descends& descends) {
  std::vector<Node*> order;
  for (std::vector<Node*> stack{&root}; !stack.empty();) {
    Node* node = order.emplace_back(stack.back());
    stack.pop_back();
    if (descends(*node)) stack.insert(stack.end(), {node->right, node->left});
  }
  return order;
}

inline std::vector<Node*> walk(Node& root) {
  return walk(root, [](const Node& node) { return !node.is_leaf(); });
}

}  // namespace orefold::tree
