#pragma once

#include "mining/mlp/solvers.hpp"

namespace orefold::mlp {

Workload training_workload(const Model& model, const Options& options, Index columns);
Workload answering_workload(const Model& model);

/// `data` has labels or targets that suit the model's design.
Model train(Dataset& data, Model model, const Options& options, const FeatureOptions& features);

/// The loss and its gradient at a trained model's parameters.
Slope slope_of(Dataset& data, const Model& model, double alpha);

/// Throws an InputError unless it is a trained model whose parts fit together.
void check(const Model& model);

/// Checks and encodes the rows. Their type is then that of their values.
AnswerPass prepare_answers(Dataset& data, const Model& model, Goal goal, bool widens = false);

}  // namespace orefold::mlp
