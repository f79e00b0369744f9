#pragma once

// Gives the nodes of a finished tree their values, before the learning rate.

#include "mining/ensemble/training_rows.hpp"

namespace orefold::ensemble {

/// Sets each node's value to its Newton step. A step in quantised units is worth `unit`, and none exceeds `most`.
void set_newton_steps(const GrowingTree& grown, double unit, double most, GrowingTree::Finished& tree);

/// Sets each leaf's value to a weighted quantile of its rows' residuals, and then restores the monotonic constraints.
void set_quantiles(TreeBuilder& rows, const GrowingTree& grown, double quantile, const FixedPoint& weights,
                   GrowingTree::Finished& tree);

}  // namespace orefold::ensemble
