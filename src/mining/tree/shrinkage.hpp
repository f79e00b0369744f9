#pragma once

// The best subset of many categories gains much by chance alone. Its gain is therefore shrunk before it is compared.

#include <span>

#include "mining/tree/best_split.hpp"

namespace orefold::tree {

/// Returns the share of a subset's gain that is not due to chance, from 0 to 1. `weights` has the evaluator's lanes for
/// each category, and `dispersion` is the node's. docs/trees.md describes the test.
double shrinkage_factor(const SplitEvaluator& evaluator, std::span<const Weight> weights, const HostSplitParams& params,
                        double dispersion);

}  // namespace orefold::tree
