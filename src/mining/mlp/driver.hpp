#pragma once

#include "mining/mlp/solvers.hpp"

namespace orefold::mlp {

Workload training_workload(const Model& model, const Options& options, const Schema& schema);
Workload prediction_workload(const Model& model, const Schema& schema);

/// Trains on `data`, whose labels or targets must suit the model's design.
Model train(Dataset& data, Model model, const Options& options, const FeatureOptions& features);

/// Returns the loss and its gradient at a trained model's parameters.
LossAndGradient loss_and_gradient(Dataset& data, const Model& model, double alpha);

/// Throws an InputError unless the model is trained and its parts fit together.
void check(const Model& model);

/// Checks and encodes the rows, and returns the pass that predicts. Its values have the type of the encoded rows.
PredictPass prepare_prediction(Dataset& data, const Model& model, SweepGoal goal, bool widens = false);

}  // namespace orefold::mlp
