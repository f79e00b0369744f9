#pragma once

// Naive Bayes: one pass of exact sums for each class, and then arithmetic on those alone.

#include "mining/classes/distributions.hpp"
#include "orefold/naive_bayes.hpp"

namespace orefold::bayes {

inline constexpr Workload workload{2, 32};

/// The rows must have labels.
ClassSums sum_rows(Dataset& data, Index classes, const Categories& categories, bool allows_missing);

struct Estimate {
  ClassModel model;
  std::vector<double> class_weights;
  double largest_smoothing = 0;
};

/// With `smooths_alike`, as in scikit-learn, every column gets what the column of greatest variance does, and a class
/// without rows has nothing else.
Estimate estimate_from(Context& context, const ClassSums& sums, const Options& options, bool smooths_alike);

/// For each class, the weighted sum of each column and then of the weights. The rows may be sparse.
std::vector<double> count_rows(Dataset& data, Index classes);

CountModel estimate_from_counts(Context& context, std::span<const double> totals, const CountOptions& options);

Predictor predictor_of(const CountModel& model);

}  // namespace orefold::bayes
