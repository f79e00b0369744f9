#pragma once

#include "mining/tree/growth.hpp"

namespace orefold::tree {

/// Keeps the splits that best-first growth to so many leaves would make.
void keep_best(Node& root, Index leaves);

/// A step of minimal cost-complexity pruning (Breiman et al., 1984), which makes a node a leaf.
struct Link {
  Node* node;
  double gain;  ///< These two are of the splits that go with it.
  Index splits;

  double alpha() const { return gain / static_cast<double>(splits); }
};

/// The weakest first.
std::vector<Link> links_of(Node& root);

}  // namespace orefold::tree
