#pragma once

#include "mining/tree/growing_tree.hpp"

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

}  // namespace orefold::tree
