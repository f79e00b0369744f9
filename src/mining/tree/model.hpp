#pragma once

// From growing nodes to a model, and from either to the routes that steps follow.

#include "mining/tree/growth.hpp"
#include "mining/tree/reading.hpp"
#include "mining/tree/routes.hpp"

namespace orefold::tree {

/// `order` is a walk. A node is a leaf of the model unless its children are in that.
Model model_of(std::span<Node* const> order, const Reading& reading);

/// Throws an InputError unless the lists make a tree.
void check(const Model& model);

// These need a model that passes the check.
Routes routes_of(const Model& model);
std::vector<std::int32_t> parents_of(const Model& model);
std::vector<std::int32_t> depths_of(const Model& model);

/// Each column's share of the fall in impurity, or zeros if there is none.
std::vector<double> importances_of(const Model& model);

/// The ways from the root to some nodes. All other rows end at leaves that stand for nothing.
struct Paths {
  Routes routes;
  std::vector<Index> targets;  ///< For each fork, the position of its node in the list, or -1.

  Paths(Node& root, std::span<Node* const> nodes, const Reading& reading);
};

}  // namespace orefold::tree
