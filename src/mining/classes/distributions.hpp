#pragma once

// This turns the statistics of latent classes and of naive Bayes into models, and those into densities.

#include <array>

#include "engine/statistics/class_sums.hpp"
#include "mining/classes/posterior.hpp"
#include "orefold/classes.hpp"

namespace orefold {

inline constexpr Index max_classes = Index{1} << 16;

/// Throws an InputError unless there are 1 to `max_classes` of `what`.
void check_class_count(Index count, std::string_view what);

inline bool is_two_valued(std::span<const double> two_values, Index column) {
  return !two_values.empty() && two_values[2 * column] < two_values[2 * column + 1];
}

/// Each class's sufficient statistics for each column, from labelled rows or from responsibilities.
struct ClassStatistics {
  Slots slots;
  std::vector<double> weights;
  std::vector<Moments> moments;         ///< These are [class][column].
  std::vector<double> category_counts;  ///< These are [class][slot], and only the categories' slots are used.

  ClassStatistics(Index classes, Slots layout)
      : slots(std::move(layout)),
        weights(classes),
        moments(classes * slots.columns()),
        category_counts(classes * slots.count()) {}

  static ClassStatistics of(Context& context, const ClassSums& sums);
};

/// The prior and the smoothing for one column's parameters.
struct ColumnPrior {
  Moments overall;  ///< A class that has no value in the column takes these.

  /// This pseudo-count of rows is added to each category, to each of two values, or with `variance`.
  double rows = 0;
  double variance = 0;

  double added_variance = 0;
  double least_variance = 0;
};

/// Returns the maximum a posteriori parameters. `class_rows` is each class's pseudo-count, and `two_values` are as in a
/// ClassModel.
ClassModel estimate(const ClassStatistics& statistics, std::span<const ColumnPrior> priors, double class_rows,
                    std::span<const double> two_values);

/// Returns the log-probabilities of the lower and the higher value, which are always finite.
std::array<double, 2> bernoulli_logs(double high_probability);

/// Throws an InputError if the model's parts do not fit together.
Densities densities_of(const ClassModel& model);

Index free_parameters(const ClassModel& model);

Predictor predictor_of(const ClassModel& model, bool allows_missing = true);

/// Throws an InputError unless each class has a prior, none is negative, and some are above zero.
void check_priors(std::span<const double> priors, Index classes, std::string_view what);

}  // namespace orefold
