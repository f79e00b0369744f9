#pragma once

// What the public C++ functions of these models share.

#include "mining/classes/posterior.hpp"
#include "orefold/classes.hpp"

namespace orefold {

std::vector<Label> labels_of(const Predictor& predictor, Data& data);
Posterior posterior_of(const Predictor& predictor, Data& data);

}  // namespace orefold
