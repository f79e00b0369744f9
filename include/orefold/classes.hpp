#pragma once

// What mixtures, latent classes and naive Bayes share: each says how likely a row is in each of its classes.

#include <cstdint>
#include <vector>

#include "orefold/data.hpp"
#include "orefold/features.hpp"

namespace orefold {

/// Classes within which columns are independent, each Gaussian, Bernoulli or categorical. Missing values are skipped,
/// and unknown categories favour no class.
struct ClassModel {
  Categories categories;  ///< For every column.
  std::vector<double> priors;
  std::vector<double> means;  ///< [class][column], as are the variances. Both are NaN in a categorical column.
  std::vector<double> variances;
  std::vector<double> probabilities;  ///< [class][category], with the categorical columns one after another.

  /// [column][2], or empty. A column of numbers is Bernoulli over these two values if the first is the lower.
  std::vector<double> two_values{};
  std::vector<double> high_probabilities{};  ///< [class][column]: in a Bernoulli column, that of the higher value.

  /// In a row's likelihood, an unknown category has this probability over its column's number of categories, and no
  /// more than any known one has in any class. With 0, it is skipped.
  double unseen_probability = 0;

  /// This is [class][column], or empty. Where it is not NaN, a zero has this probability, and the mean and variance
  /// are those of the column's other values.
  std::vector<double> zero_probabilities{};
};

struct Posterior {
  std::vector<double> probabilities;    ///< [row][class]
  std::vector<double> log_likelihoods;  ///< Of each row, over all classes.
};

/// Each row's most probable class; the lowest wins a tie.
std::vector<std::int32_t> predict(const ClassModel& model, Data& data);
Posterior posterior(const ClassModel& model, Data& data);

}  // namespace orefold
