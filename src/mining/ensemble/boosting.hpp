#pragma once

#include "engine/dataset.hpp"
#include "engine/placement.hpp"
#include "orefold/ensemble.hpp"

namespace orefold::ensemble {

/// By default, a fit of more rows than this stops early.
inline constexpr Index most_rows_without_stopping = 10'000;

Workload workload_of(const Options& options);

/// Fits boosted trees. `data` must have labels below `options.classes` for the log loss, and otherwise one target. With
/// an `earlier` model, it keeps that model's bins and trees, and adds rounds until there are `max_iter`.
Model boost(Dataset& data, const Options& options, const Model* earlier = nullptr);

/// Returns the model's mean loss on all these rows, after each number of rounds from `first_round` on.
std::vector<double> staged_losses(Dataset& data, const Options& options, const Model& model, Index first_round);

}  // namespace orefold::ensemble
