#pragma once

#include "mining/tree/model.hpp"

namespace orefold::tree {

/// Keeps the splits that best-first growth to so many leaves would make.
void keep_best(Node& root, Index leaves);

/// Describes a step of minimal cost-complexity pruning (Breiman et al., 1984), which makes a node a leaf.
struct Link {
  Node* node;
  double gain;  ///< `gain` and `splits` cover all the splits that this step removes.
  Index splits;

  double alpha() const { return gain / static_cast<double>(splits); }
};

/// Returns the tree's links, weakest first.
std::vector<Link> links_of(Node& root);

/// Applies `max_leaf_nodes` and `ccp_alpha` to a tree that is grown, and returns its model.
Model pruned_model(GrowingTree& tree, const Quantiser& quantiser);

}  // namespace orefold::tree
