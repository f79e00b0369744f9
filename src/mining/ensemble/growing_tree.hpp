#pragma once

#include <deque>

#include "mining/ensemble/split_search.hpp"
#include "orefold/ensemble.hpp"

namespace orefold::ensemble {

/// A tree that grows best first. A node's best split depends only on its path and its rows, so nodes may be split
/// ahead of their turn, in batches. Those splits that prove not to be among the best are left out at the end.
class GrowingTree {
 public:
  struct Node : SearchedNode {
    Index depth = 0;
    std::uint64_t key = 0;             ///< It is a hash of the path, for ties and for the node's random draws.
    std::vector<std::uint8_t> sets{};  ///< It flags the interaction sets that hold every column on the path.
    Split split{};
    std::int32_t left = 0;  ///< It is 0 until the node has been split. The right child follows the left one.
  };

  /// The dispersion among the rules comes later, from `start`.
  GrowingTree(const Options& options, const HistogramLayout& layout, const SplitRules& rules, RandomStream random);

  /// Makes the root. `squares` is the sum of the squares of its rows' quantised gradients.
  void start(const Sums& sums, Index squares);

  Node& operator[](Index node) { return nodes_[node]; }
  const Node& operator[](Index node) const { return nodes_[node]; }
  Index size() const { return std::ssize(nodes_); }
  const SplitRules& rules() const { return rules_; }

  /// Returns whether the node is worth a histogram.
  bool may_split(Index node) const;

  /// Returns the child of a split node that has fewer rows, and the other one.
  std::pair<std::int32_t, std::int32_t> smaller_and_larger(Index parent) const;

  /// Splits the next nodes, and returns them. It looks ahead by this share of the splits that the tree has left.
  /// Before the next call, each child that may split must get its `split`.
  std::vector<std::int32_t> split_next(double lookahead);

  /// Returns every node that has been made, for routing rows.
  std::vector<BinnedNode> all_nodes() const;

  /// Holds the finished tree in breadth-first order, with each node's number in the growing one.
  struct Finished {
    std::vector<BinnedNode> nodes;
    std::vector<std::int32_t> sources;
  };

  /// Call it once `split_next` has returned no node. The values are left at zero.
  Finished finished() const;

 private:
  std::vector<std::int32_t> best_first(double lookahead) const;
  void split(std::int32_t parent);
  void choose_candidates(Node& node) const;

  const Options& options_;
  Index columns_;
  SplitRules rules_;
  RandomStream random_;
  bool has_leaf_limit_;
  std::deque<Node> nodes_;
  Index first_unvisited_ = 0;
};

}  // namespace orefold::ensemble
