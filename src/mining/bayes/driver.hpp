#pragma once

// Naive Bayes takes exact sums for each class, and then computes with those alone.

#include "mining/classes/distributions.hpp"
#include "orefold/naive_bayes.hpp"

namespace orefold::bayes {

inline constexpr Workload workload{2, 32};

/// All that a fit keeps of its rows, so that more rows can join them.
struct SufficientStatistics {
  std::vector<double> sums;        ///< These are the terms of a ClassSums.
  std::vector<double> two_values;  ///< See `find_two_values`.
  std::vector<double> zeros;       ///< These are the terms of the zeros in SumsAndZeros, if all rows were counted.
};

/// A fitted naive Bayes model, with the statistics from which a later fit can go on.
struct Estimate {
  ClassModel model;
  std::vector<double> class_weights;
  double smoothing = 0;  ///< With `is_gaussian`, this was added to every variance.
  SufficientStatistics statistics{};
};

/// Fits to rows that have labels. With `is_gaussian`, the model is scikit-learn's GaussianNB: every column is Gaussian
/// and has no missing values, each is smoothed as that of greatest variance is, and a class without rows has only that
/// smoothing.
Estimate fit(Dataset& data, const Options& options, bool is_gaussian, const SufficientStatistics& earlier = {});

/// Returns, for each class, the weighted sum of each column and then the sum of the weights. The rows may be sparse.
std::vector<double> count_rows(Dataset& data, Index classes);

CountModel estimate_from_counts(Context& context, std::span<const double> totals, const CountOptions& options);

Predictor predictor_of(const CountModel& model);

}  // namespace orefold::bayes
