#pragma once

// Mixtures, latent classes and naive Bayes share these types. Each model says how likely a row is in each of its
// classes.

#include <cstdint>
#include <vector>

#include "orefold/data.hpp"
#include "orefold/features.hpp"

namespace orefold {

/// A model of classes within which columns are independent, each Gaussian, Bernoulli or categorical. Missing values are
/// skipped, and unknown categories favour no class.
struct ClassModel {
  Categories categories;  ///< Every column has an entry.
  std::vector<double> priors;
  std::vector<double> means;  ///< The means and variances are [class][column], and NaN in a categorical column.
  std::vector<double> variances;
  std::vector<double> probabilities;  ///< These are [class][category], with the categorical columns one after another.

  /// This is [column][2], or empty. A column of numbers is Bernoulli over its two values if the first is the lower.
  std::vector<double> two_values{};
  /// These are [class][column]. In a Bernoulli column, each is the probability of the higher value.
  std::vector<double> high_probabilities{};

  /// In a row's likelihood, an unknown category has this probability over its column's number of categories, and no
  /// more than any known one has in any class. With 0, it is skipped.
  double unseen_probability = 0;

  /// This is [class][column], or empty. Where it is not NaN, a zero has this probability, and the mean and variance
  /// are those of the column's other values.
  std::vector<double> zero_probabilities{};
};

/// Each row's class probabilities and log-likelihood.
struct Posterior {
  std::vector<double> probabilities;    ///< These are [row][class].
  std::vector<double> log_likelihoods;  ///< Each row has one, over all classes.
};

/// Returns each row's most probable class. The lowest wins a tie.
std::vector<std::int32_t> predict(const ClassModel& model, Data& data);
Posterior posterior(const ClassModel& model, Data& data);

}  // namespace orefold
