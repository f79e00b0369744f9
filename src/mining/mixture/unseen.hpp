#pragma once

// An unknown category sets none of its column's indicators, and so lies nearer to a mean than a rare category does.

#include "mining/classes/posterior.hpp"
#include "orefold/mixture.hpp"

namespace orefold::mixture {

/// Returns a predictor in whose likelihoods an unknown category has an indicator of its own. Other rows get those of
/// `densities`.
Predictor scorer_of(const Model& model, const Densities& densities);

}  // namespace orefold::mixture
