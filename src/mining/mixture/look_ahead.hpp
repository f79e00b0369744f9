#pragma once

// A quick fit of many components to a sample tells the search by BIC whether to go on to higher numbers.

#include "engine/dataset.hpp"
#include "orefold/mixture.hpp"

namespace orefold::mixture {

/// Estimates by how much up to `most` components would raise the mean log-likelihood of `best`.
double gain_ahead(Dataset& data, const Options& options, const Model& best, int most);

}  // namespace orefold::mixture
