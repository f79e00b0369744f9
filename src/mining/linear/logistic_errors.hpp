#pragma once

#include "mining/linear/contrasts.hpp"

namespace orefold::linear {

/// Adds an unpenalised fit's standard errors and rank, from the pseudo-inverse of its Hessian. That takes a pass for
/// each pair of scores, so there are none for more than 10 classes or 2000 coefficients. It encodes the rows anew.
void add_standard_errors(Dataset& data, const LogisticOptions& options, const Contrasts& contrasts, LogisticFit& fit);

}  // namespace orefold::linear
