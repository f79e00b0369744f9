#pragma once

// The public C++ functions of mixtures, latent classes and naive Bayes share these.

#include "mining/classes/posterior.hpp"
#include "orefold/classes.hpp"

namespace orefold {

std::vector<Label> labels_of(const Predictor& predictor, Data& data);
Posterior posterior_of(const Predictor& predictor, Data& data);

}  // namespace orefold
