#pragma once

#include "engine/dataset.hpp"

namespace orefold::metrics {

/// The area under the ROC curve of one class against the rest.
struct ClassAuc {
  double area;  ///< This is NaN if either side weighs nothing.
  double positive_weight;
};

/// Ranks the rows by the scores in one column, which must have been checked. Ties count half. `total_weight` is
/// that of the scored rows. The memory limit decides the number of passes, and never the result.
ClassAuc class_auc(Dataset& data, Index column, Label positive_class, double total_weight);

}  // namespace orefold::metrics
