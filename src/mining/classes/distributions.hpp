#pragma once

// This turns the statistics of latent classes and of naive Bayes into models, and those into densities.

#include <array>

#include "engine/class_sums.hpp"
#include "mining/classes/posterior.hpp"
#include "orefold/classes.hpp"

namespace orefold {

inline constexpr Index max_classes = Index{1} << 16;

/// Throws an InputError unless there are 1 to `max_classes` of `what`.
void check_class_count(Index count, std::string_view what);

inline bool is_two_valued(std::span<const double> two_values, Index column) {
  return !two_values.empty() && two_values[2 * column] < two_values[2 * column + 1];
}

/// What each class has seen of each column, whether of whole rows or of shares.
struct ClassStatistics {
  Slots slots;
  std::vector<double> weights;
  std::vector<Moments> moments;  ///< [class][column]
  std::vector<double> tallies;   ///< [class][slot], for categories.

  ClassStatistics(Index classes, Slots layout)
      : slots(std::move(layout)),
        weights(classes),
        moments(classes * slots.columns()),
        tallies(classes * slots.count()) {}

  static ClassStatistics of(Context& context, const ClassSums& sums);
};

/// What is believed of one column before its statistics are seen.
struct ColumnPrior {
  Moments overall;  ///< For a class that has no value in the column.

  /// These rows are imagined for each category, for each of two values, or with `variance`.
  double rows = 0;
  double variance = 0;

  double added_variance = 0;
  double least_variance = 0;
};

/// The most probable parameters. `class_rows` are imagined in each class. `two_values` are as in a ClassModel.
ClassModel estimate(const ClassStatistics& statistics, std::span<const ColumnPrior> priors, double class_rows,
                    std::span<const double> two_values);

/// Gives the log-probabilities of the lower and the higher value, which are always finite.
std::array<double, 2> bernoulli_logs(double high_probability);

/// Throws an InputError if the model's parts do not fit together.
Densities densities_of(const ClassModel& model);

Index free_parameters(const ClassModel& model);

Predictor predictor_of(const ClassModel& model, bool allows_missing = true);

/// Throws an InputError unless there is one for each class, none is negative, and some are above zero.
void check_priors(std::span<const double> priors, Index classes, std::string_view what);

}  // namespace orefold
