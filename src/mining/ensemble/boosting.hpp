#pragma once

#include "engine/dataset.hpp"
#include "engine/placement.hpp"
#include "orefold/ensemble.hpp"

namespace orefold::ensemble {

Workload workload_of(const Options& options);

/// Fits boosted trees. `data` must have labels below `options.classes` for the log loss, and otherwise one target. With
/// an `earlier` model, it keeps that model's bins and trees, and adds rounds until there are `max_iter`.
Model boost(Dataset& data, const Options& options, const Model* earlier = nullptr);

}  // namespace orefold::ensemble
