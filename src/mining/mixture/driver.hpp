#pragma once

// This fits Gaussian mixtures on any dataset. The public API is in orefold/mixture.hpp.

#include "mining/classes/posterior.hpp"
#include "orefold/mixture.hpp"

namespace orefold::mixture {

inline constexpr Index max_correlated_columns = 4096;

Workload workload_of(const Options& options, Index columns);

Fit fit(Dataset& data, const Options& options);

/// Throws an InputError if the model's parts do not fit together. It needs no covariances.
Predictor predictor_of(const Model& model);

}  // namespace orefold::mixture
