#pragma once

// These functions turn growing nodes into a model, or into the flat tree that steps follow.

#include "mining/tree/flat_tree.hpp"
#include "mining/tree/growing_tree.hpp"
#include "mining/tree/quantiser.hpp"

namespace orefold::tree {

/// Builds a model from nodes in preorder. A node becomes a leaf unless its children are in `order`.
Model model_of(std::span<Node* const> order, const Quantiser& quantiser);

/// Calls `visit(name, member)` for each of a model's lists.
void for_each_list(const auto& visit) {
  visit("categories", &Model::categories);
  visit("left", &Model::left);
  visit("right", &Model::right);
  visit("columns", &Model::columns);
  visit("thresholds", &Model::thresholds);
  visit("missing_goes_left", &Model::missing_goes_left);
  visit("saw_missing", &Model::saw_missing);
  visit("codes", &Model::codes);
  visit("code_starts", &Model::code_starts);
  visit("rows", &Model::rows);
  visit("weights", &Model::weights);
  visit("impurities", &Model::impurities);
  visit("means", &Model::means);
}

Index bytes_of(const Model& model);

/// Throws an InputError unless the lists make a tree.
void check(const Model& model);

// These need a model that passes the check.
std::vector<std::int32_t> parents_of(const Model& model);
std::vector<std::int32_t> depths_of(const Model& model);

/// Returns each column's share of the decrease in impurity, or zeros if there is no decrease.
std::vector<double> importances_of(const Model& model);

/// Holds a flat tree of the paths from the root to some nodes. All other rows end at leaves that have no target.
struct PathsToNodes {
  FlatTree flat_tree;
  std::vector<Index> targets;  ///< It has each flat node's position in `nodes`, or -1.

  PathsToNodes(Node& root, std::span<Node* const> nodes, const Quantiser& quantiser);
};

}  // namespace orefold::tree
