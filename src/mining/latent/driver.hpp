#pragma once

// Latent classes over any dataset. orefold/latent_classes.hpp is their public form.

#include "engine/shard.hpp"
#include "orefold/latent_classes.hpp"

namespace orefold::latent {

Workload workload_of(const Options& options);

Fit fit(Dataset& data, const Options& options);

}  // namespace orefold::latent
