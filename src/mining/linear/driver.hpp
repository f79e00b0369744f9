#pragma once

#include "mining/linear/passes.hpp"
#include "orefold/linear.hpp"

namespace orefold::linear {

/// These describe a fit that is mostly one Gram matrix, a logistic fit, and a prediction.
Workload gram_workload(Index columns);
Workload logistic_workload(const LogisticOptions& options);
Workload scoring_workload(const Model& model);

/// The rows must have targets.
LeastSquaresFit fit_least_squares(Dataset& data, const LeastSquaresOptions& options);

/// The rows must have labels.
LogisticFit fit_logistic(Dataset& data, LogisticOptions options);

Components fit_components(Dataset& data, ComponentOptions options);

/// Throws an InputError unless the model's parts fit each other.
void check(const Model& model);

/// Encodes the rows for a model, and returns the pass that answers for them.
ScorePass prepare_scores(Dataset& data, const Model& model, const AnswerWriter& writer);

/// Returns the weighted mean of the sum of each row's squared scores.
double mean_squared_scores(Dataset& data, const Model& model);

}  // namespace orefold::linear
