#pragma once

#include "mining/mlp/passes.hpp"

namespace orefold::mlp {

// Both move the model's parameters, and describe the run in it.

/// Adam or SGD, in this process.
void train_by_batches(Dataset& data, const RecordPass& records, const Options& options, Model& model);

/// L-BFGS, with a pass for each gradient.
void train_by_passes(Dataset& data, const RecordPass& records, const Options& options, Model& model);

struct Slope {
  double loss = 0;  ///< Infinite if anything overflowed.
  std::vector<double> gradient{};
};

/// Of the mean loss with its penalty.
Slope slope_at(Dataset& data, const RecordPass& records, double alpha, std::vector<double> parameters);

}  // namespace orefold::mlp
