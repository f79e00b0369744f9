#pragma once

// Single trees and forests predict through the flat form of boosted trees. These functions check the trees first.

#include "mining/ensemble/prediction.hpp"
#include "orefold/tree.hpp"

namespace orefold::tree {

using ensemble::PreparedMap;

/// Gives the trees one at a time, so that a caller who has them in another form need not copy them all at once.
struct Trees {
  Index count;
  Index nodes;  ///< This is the number in all the trees.
  std::function<const Model&(Index)> at;

  static Trees of(std::span<const Model> models);
};

/// Chooses what each row gets.
enum class PredictionKind : std::uint8_t {
  leaves,  ///< A row gets its leaf's number in each tree, as int32s.
  label,   ///< A row gets its class, as an int32.
  values,  ///< A row gets the mean over the trees of each class's share, or of the target, as doubles.
};

PreparedMap prepare_prediction(const Trees& trees, PredictionKind prediction);

/// Prepares the values of the training rows, each from the trees that left it out. A row that no tree left out gets
/// NaNs. After its values, a row gets its own label or targets.
PreparedMap prepare_out_of_bag(const Trees& trees, std::vector<Bootstrap> bootstraps, RowWeights weights);

/// Prepares the SHAP values of the predicted values. Of two classes, only the second is an output.
PreparedMap prepare_shap(const Trees& trees);

}  // namespace orefold::tree
