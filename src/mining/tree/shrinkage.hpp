#pragma once

// The best subset of many categories gains much by chance alone. Its gain is therefore shrunk before it is compared.

#include <span>

#include "mining/tree/split_evaluator.hpp"

namespace orefold::tree {

/// Returns the share of a subset's gain that is not due to chance, from 0 to 1. `weights` has the evaluator's lanes for
/// each category, and `mean_weights` has the mean weight of a row of each class. `dispersion` is the node's.
/// docs/trees.md describes the test.
double shrinkage_factor(const SplitEvaluator& evaluator, std::span<const Weight> weights,
                        std::span<const double> mean_weights, double dispersion);

}  // namespace orefold::tree
