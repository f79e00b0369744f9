#pragma once

#include "kernels/lbfgs.hpp"
#include "mining/mlp/passes.hpp"

namespace orefold::mlp {

// Both solvers update the model's parameters, and record the run in the model.

/// Trains by Adam or SGD, in this process.
void train_minibatch(Dataset& data, const RecordPass& records, const Options& options, Model& model);

/// Trains by L-BFGS, with a pass for each gradient.
void train_lbfgs(Dataset& data, const RecordPass& records, const Options& options, Model& model);

/// Returns the mean loss, including its L2 penalty, and the gradient of that.
LossAndGradient loss_and_gradient_at(Dataset& data, const RecordPass& records, double alpha,
                                     std::vector<double> parameters);

}  // namespace orefold::mlp
