#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <queue>

#include "core/context.hpp"
#include "mining/tree/best_split.hpp"

namespace orefold::tree {

/// Holds what a node has only in a tree that is not basic.
struct NodeDetails {
  std::vector<double> values{};  ///< It has each output's mean or median, or the second of two classes' share.
  double target_factor = 0;      ///< This is the factor of every output's TargetScale.
  TargetRange allowed{-HUGE_VAL, HUGE_VAL};  ///< Monotonic constraints hold the value within this.
};

/// Describes the rows of a node of a tree that is not basic. Its members are as in Node.
struct NodeSummary {
  Totals totals{};
  TargetRange targets{};
  NodeDetails details{};
  double cost = 0;
  double dispersion = 1;
};

/// Holds one node of a growing tree. Its cost is its weight times its impurity.
struct Node : SearchedNode {
  double cost = 0;
  double gain = 0;  ///< This is the fall in cost that its split brings.
  Node* parent = nullptr;
  std::int32_t depth = 0;
  std::int32_t draw = 0;       ///< It counts the draws of columns that have had no split.
  double priority = HUGE_VAL;  ///< This is the least gain of the splits that lead here.
  SplitCondition condition{};
  bool saw_missing = false;
  Node* left = nullptr;
  Node* right = nullptr;
  std::unique_ptr<NodeDetails> details{};

  Index rows() const { return totals.back(); }
  bool is_leaf() const { return left == nullptr; }
  void cut() { left = right = nullptr; }

  /// Returns the mean target of a node of a regression tree.
  double mean() const { return TargetMoments{targets, {totals[0] + totals[1], totals[1]}}.mean(); }
};

/// Rounds a share to 26 binary places. A model keeps only the weights of classes, and a share that a constraint has set
/// comes back from those exactly if both it and their total are so short.
inline double shortened(double share) {
  return std::ldexp(std::rint(std::ldexp(share, 26)), -26);
}

/// A node with at most this many rows is small. A forest searches it between its values.
inline constexpr Index most_small_rows = 128;

/// Returns whether a node is so large that only coarse bins can explain why it has no split.
OREFOLD_SHARED bool outgrows_bins(const SplitParams& params, Index rows, Weight weight) {
  return rows > most_small_rows && rows / 4 >= params.min_rows && weight / 4 >= params.min_weight;
}

/// Describes all of a tree's rows. A basic regression tree has only the `targets`.
struct RootSums {
  Totals totals{};
  Totals class_rows{};  ///< It has each class's number of rows, which only many categories need.
  TargetMoments targets{};
  std::optional<NodeSummary> summary{};  ///< A tree that is not basic has it.
  Index outputs = 1;

  Index rows() const { return totals.empty() ? targets.sums.rows : totals.back(); }
};

/// Owns the nodes of a tree while it grows, and applies the stopping criteria. Workers may split different nodes at
/// once.
class GrowingTree {
 public:
  GrowingTree(Context& context, const Options& options, const ColumnSampler& columns, RandomStream random,
              const RootSums& root);

  /// Returns the memory that a node is charged. That is twice its size, because the finished model is a second copy.
  static Index node_bytes(Index classes) { return 2 * (Index{sizeof(Node)} + (classes + 1) * Index{sizeof(Weight)}); }

  const Options& options() const { return options_; }
  const HostSplitParams& params() const { return params_; }
  Node& root() { return *root_; }

  bool has_targets() const { return is_for_targets(options_.criterion); }
  Index classes() const { return std::ssize(root_->totals) - 1; }
  bool may_split(const Node& node) const;

  /// Flags the columns of the node's present draw.
  std::vector<bool> drawn_columns(const Node& node) const;

  /// Gives a node that has found no split its next draw of columns, or returns false if it has had them all.
  /// In a forest, a large node then has them all again, for a search between its values.
  bool draw_again(Node& node) const;

  /// Puts a node's totals on the scale of its own targets. Each child in a regression tree needs this before any use.
  static void set_targets(Node& node, const TargetMoments& moments);

  /// Gives the node its children, unless the split gains too little. `left` has a lane for every class. A tree that
  /// is not basic needs the `summaries` of both children.
  bool split(Node& node, SplitCondition condition, Totals left, bool has_missing, int worker,
             std::span<NodeSummary> summaries = {});

 private:
  /// Holds nodes in a buffer, whose pages the next tree of a forest can have without touching new ones.
  class Chunk {
   public:
    Chunk(Budget& budget, Index capacity);
    Chunk(const Chunk&) = delete;
    Chunk& operator=(const Chunk&) = delete;
    ~Chunk() { std::destroy_n(memory_.data<Node>(), size_); }

    bool is_full() const { return size_ == capacity_; }
    Node& add() { return *std::construct_at(memory_.data<Node>() + size_++); }

   private:
    Buffer memory_;
    Index capacity_;
    Index size_ = 0;
  };

  struct alignas(64) Arena {
    std::list<Chunk> chunks;
    Index nodes = 0;
    std::vector<Reservation> memory;
    Index bytes_left = 0;
  };

  Node& add(Totals totals, Node* parent, RandomStream random, int worker);
  void set_summary(Node& node, NodeSummary summary, int worker);
  void constrain_children(Node& node, std::int32_t column) const;
  double cost_unit(const Node& node) const;
  double gain_tolerance(const Node& node) const;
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
