#pragma once

// `labels` has each row's class, from 0, in host memory. `weights` is empty, or has one entry per row.

#include <cstdint>
#include <span>
#include <vector>

#include "orefold/classes.hpp"

namespace orefold::bayes {

struct Options {
  int classes = 2;
  Categories categories{};
  double alpha = 1;              ///< This is added to the count of each category.
  double var_smoothing = 1e-9;   ///< This fraction of a column's variance is added to each class's.
  std::vector<double> priors{};  ///< By default, a prior is its class's fraction of the weight.
};

ClassModel fit(const Matrix& rows, std::span<const std::int32_t> labels, const Options& options,
               const Config& config = {}, std::span<const double> weights = {});
ClassModel fit(Data& data, std::span<const std::int32_t> labels, const Options& options);

/// Options of multinomial naive Bayes, which is for rows of counts, such as those of words.
struct CountOptions {
  int classes = 2;
  std::vector<double> alpha{1};  ///< This is added to the counts. Give one for all columns, or one for each.
  std::vector<double> priors{};
};

/// A multinomial naive Bayes model.
struct CountModel {
  std::vector<double> log_priors;
  std::vector<double> log_probabilities;  ///< These are [class][column].
};

CountModel fit_counts(const Matrix& rows, std::span<const std::int32_t> labels, const CountOptions& options,
                      const Config& config = {}, std::span<const double> weights = {});
CountModel fit_counts(Data& data, std::span<const std::int32_t> labels, const CountOptions& options);

std::vector<std::int32_t> predict(const CountModel& model, Data& data);
Posterior posterior(const CountModel& model, Data& data);

}  // namespace orefold::bayes
