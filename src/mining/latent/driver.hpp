#pragma once

// This fits latent classes on any dataset. The public API is in orefold/latent_classes.hpp.

#include "engine/shard.hpp"
#include "orefold/latent_classes.hpp"

namespace orefold::latent {

Workload workload_of(const Options& options);

Fit fit(Dataset& data, const Options& options);

}  // namespace orefold::latent
