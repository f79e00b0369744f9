#pragma once

#include "mining/tree/hybrid.hpp"
#include "orefold/forest.hpp"

namespace orefold::forest {

Workload workload_of(const Options& options);

/// Fits the trees from number `first_tree` on. A tree depends only on its number, the options and the rows. `data`
/// must have one target for the squared error, and otherwise labels.
Model grow(Dataset& data, const Options& options, Index first_tree = 0, const tree::Tuning& tuning = {});

}  // namespace orefold::forest
