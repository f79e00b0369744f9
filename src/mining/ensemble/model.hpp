#pragma once

#include "mining/ensemble/binned_trees.hpp"
#include "mining/ensemble/objective.hpp"
#include "orefold/ensemble.hpp"

namespace orefold::ensemble {

/// Throws an InputError unless every size and every link of the model is right.
void check(const Model& model);

LossKind kind_of(Loss loss, Index outputs);

inline Index tree_count(const Model& model) {
  return std::ssize(model.tree_starts) - 1;
}

BinSet left_bins_of(const Model& model, Index node);
BinEdges bins_of(const Model& model);
BinnedTrees binned_trees_of(const Model& model);

/// Returns each column's share of the gains of all the splits.
std::vector<double> importances_of(const Model& model);

}  // namespace orefold::ensemble
