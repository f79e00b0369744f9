#pragma once

#include "engine/dataset.hpp"
#include "orefold/linear.hpp"

namespace orefold::linear {

/// Returns the standard errors of an unpenalised fit, from the pseudo-inverse of its Hessian. That takes a pass for
/// each pair of scores, so there are none for more than 10 classes or 2000 coefficients. It encodes the rows anew.
StandardErrors logistic_standard_errors(Dataset& data, const Model& model, const LogisticOptions& options);

}  // namespace orefold::linear
