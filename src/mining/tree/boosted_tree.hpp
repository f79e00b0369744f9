#pragma once

#include "orefold/ensemble.hpp"
#include "orefold/tree.hpp"

namespace orefold::tree {

/// Returns one of a valid model's boosted trees as a regression tree, which predicts what that adds to a margin. Each
/// row weighs 1, and the impurities are NaN.
Model boosted_tree(const ensemble::Model& boosted, std::int64_t number);

}  // namespace orefold::tree
