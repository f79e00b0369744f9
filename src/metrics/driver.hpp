#pragma once

// These metrics fold a dataset of predictions, as predictions.hpp describes it. Each takes the rows' weights, and
// leaves out the rows that have no prediction. Each throws an InputError that names the first bad row.

#include <optional>
#include <span>
#include <vector>

#include "engine/dataset.hpp"
#include "engine/placement.hpp"

namespace orefold::metrics {

inline constexpr Workload workload{1, 1};

/// A metric's result, and the rows that it covers.
struct Score {
  std::vector<double> values;  ///< These are empty if the scored rows weigh nothing.
  std::vector<double> totals;  ///< Unless a metric says otherwise, these are the sums that the values are means of.
  Index rows = 0;
  Index dropped_rows = 0;
  double weight = 0;
  std::optional<Index> not_normalised;  ///< This is the first row whose probabilities do not add up to 1.
};

/// Returns the share of rows whose predicted code is their label. A `baseline` replaces each code.
Score accuracy(Dataset& data, std::optional<Label> baseline = {});

/// Returns the weight of the rows in [true class][predicted class], as values. Any further classes are left out.
Score confusion_matrix(Dataset& data, Index classes);

/// Returns the number of rows with each code, for a dataset without labels.
std::vector<Index> class_counts(Dataset& data, Index classes);

/// Returns the mean log loss. Probabilities are clipped at the machine epsilon of the data's precision.
Score mean_log_loss(Dataset& data);

/// Returns the area under the ROC curve of each of these classes against the rest, with the classes' weights as totals.
/// A class's scores are in its column, or in the only one.
Score roc_auc(Dataset& data, std::span<const Label> classes);

/// These return a value for each target.
Score mean_squared_error(Dataset& data);
Score mean_absolute_error(Dataset& data);

/// Returns each target's R², with its sum of squares about its mean as the total. If that is zero, R² is 1 for exact
/// predictions and otherwise 0.
Score r2(Dataset& data);

}  // namespace orefold::metrics
