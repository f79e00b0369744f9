#pragma once

// Naive Bayes: exact sums for each class, and then arithmetic on those alone.

#include "mining/classes/distributions.hpp"
#include "orefold/naive_bayes.hpp"

namespace orefold::bayes {

inline constexpr Workload workload{2, 32};

/// This is all that a fit keeps of its rows, so that more rows can join them.
struct Statistics {
  std::vector<double> sums;        ///< These are the terms of a ClassSums.
  std::vector<double> two_values;  ///< See `find_two_values`.
  std::vector<double> zeros;       ///< These are the terms of the zeros in SumsAndZeros, if all rows were counted.
};

struct Estimate {
  ClassModel model;
  std::vector<double> class_weights;
  double smoothing = 0;  ///< With `is_gaussian`, this was added to every variance.
  Statistics statistics{};
};

/// The rows must have labels. With `is_gaussian`, it is scikit-learn's model: every column is Gaussian and has no gaps,
/// each is smoothed as that of greatest variance is, and a class without rows has nothing else.
Estimate fit(Dataset& data, const Options& options, bool is_gaussian, const Statistics& earlier = {});

/// For each class, the weighted sum of each column and then of the weights. The rows may be sparse.
std::vector<double> count_rows(Dataset& data, Index classes);

CountModel estimate_from_counts(Context& context, std::span<const double> totals, const CountOptions& options);

Predictor predictor_of(const CountModel& model);

}  // namespace orefold::bayes
