#include "mining/bayes/driver.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/message.hpp"
#include "engine/statistics/features.hpp"
#include "mining/bayes/constant_classes.hpp"
#include "mining/bayes/zero_inflation.hpp"
#include "mining/classes/two_values.hpp"
#include "orefold/error.hpp"

namespace orefold::bayes {
namespace {

constexpr AllowedValues allowed_counts{.negative = false};

void check_smoothing(double amount, const char* name) {
  if (allowed_weights.has(amount)) return;
  throw InputError(message(name, " must lie between 0 and ", max_weight, ", not ", amount, "."));
}

/// Writes the logarithms of the counts' smoothed proportions. `alpha` has one entry, or one for each count.
void find_log_proportions(std::span<const double> counts, std::span<const double> alpha, double* out) {
  const Index columns = std::ssize(counts);
  double total = 0;
  for (Index column = 0; column < columns; ++column) {
    out[column] = counts[column] + alpha[alpha.size() > 1 ? column : 0];
    total += out[column];
  }
  const auto log_proportion = [&](double count) {
    return log_of_any(total > 0 ? count / total : 1.0 / static_cast<double>(columns));
  };
  // Nearly all the counts of words are small, so their logarithms are found once.
  std::array<double, 16> of_few{};
  for (std::size_t few = 0; few < of_few.size(); ++few)
    of_few[few] = log_proportion(static_cast<double>(few) + alpha[0]);
  for (Index column = 0; column < columns; ++column) {
    const int few = static_cast<int>(counts[column] >= 0 && counts[column] < of_few.size() ? counts[column] : 0);
    out[column] = out[column] == few + alpha[0] ? of_few[few] : log_proportion(out[column]);
  }
}

/// Adds the terms of earlier rows, if there are any.
ClassSums joined(Context& context, ClassSums sums, std::vector<double> terms) {
  if (terms.empty()) return sums;
  if (std::ssize(terms) % (sums.classes() * sums.slots().count()) != 0 ||
      !std::ranges::all_of(terms, [](double term) { return std::abs(term) < 1e290; })) {
    throw InputError("The model's sums do not fit its classes and columns.");
  }
  terms.insert(terms.end(), sums.terms().begin(), sums.terms().end());
  return {context, sums.classes(), sums.slots(), terms};
}

/// Earlier rows whose values are not known may have had any number of them.
std::vector<double> two_values_of(Dataset& data, const ClassSums& sums, const SufficientStatistics& earlier) {
  if (earlier.sums.empty() || std::ssize(earlier.two_values) == 2 * data.columns())
    return find_two_values(data, sums, earlier.two_values);
  return {};
}

std::vector<ColumnPrior> priors_of(const ClassStatistics& pooled, const Options& options, bool is_gaussian,
                                   std::span<const double> two_values) {
  const double largest_variance = std::ranges::max(pooled.moments, {}, &Moments::variance).variance;
  std::vector<ColumnPrior> priors(pooled.slots.columns());
  for (Index column = 0; column < std::ssize(priors); ++column) {
    ColumnPrior& prior = priors[column];
    if (!is_gaussian) prior.overall = pooled.moments[column];
    if (pooled.slots.categories[column] > 0 || is_two_valued(two_values, column)) prior.rows = options.alpha;
    const double variance = is_gaussian ? largest_variance : prior.overall.variance;
    prior.added_variance = options.var_smoothing * variance;
    // A constant column says nothing about the class, and must not drown out the others when it changes.
    if (variance == 0) prior.least_variance = 1;
  }
  return priors;
}

Estimate fit_gaussian(Dataset& data, const ValueRange& value_range, const Options& options,
                      const SufficientStatistics& earlier) {
  Context& context = data.context();
  const ClassSums sums =
      joined(context, class_sums(data, value_range, options.classes, options.categories), earlier.sums);
  const ClassStatistics statistics = ClassStatistics::of(context, sums);
  const auto priors = priors_of(ClassStatistics::of(context, sums.pooled(context)), options, true, {});
  return {estimate(statistics, priors, 0, {}), statistics.weights, priors[0].added_variance, {sums.terms(), {}, {}}};
}

Estimate fit_mixed(Dataset& data, const ValueRange& value_range, const Options& options,
                   const SufficientStatistics& earlier) {
  Context& context = data.context();
  SumsAndZeros counted = class_sums_and_zeros(data, value_range, options.classes, options.categories);
  ZeroInflation parts{joined(context, std::move(counted.sums), earlier.sums), {}};
  SufficientStatistics kept{parts.others.terms(), two_values_of(data, parts.others, earlier), {}};
  if (!kept.two_values.empty() && (earlier.sums.empty() || !earlier.zeros.empty())) {
    const ClassSums zeros = joined(context, std::move(counted.zeros), earlier.zeros);
    kept.zeros = zeros.terms();
    parts = separate_zeros(context, parts.others, zeros, kept.two_values, options.alpha);
  }
  ClassStatistics statistics = ClassStatistics::of(context, parts.others);
  widen_constant_classes(statistics);
  auto priors = priors_of(ClassStatistics::of(context, parts.others.pooled(context)), options, false, kept.two_values);
  for (Index column = 0; column < data.columns() && !parts.probabilities.empty(); ++column) {
    if (is_missing(parts.probabilities[column])) continue;
    // A class may have too few other values for a variance of its own.
    priors[column].rows = options.alpha;
    priors[column].variance = priors[column].overall.variance;
  }
  ClassModel model = estimate(statistics, priors, 0, kept.two_values);
  model.zero_probabilities = std::move(parts.probabilities);
  return {std::move(model), statistics.weights, 0, std::move(kept)};
}

}  // namespace

Estimate fit(Dataset& data, const Options& options, bool is_gaussian, const SufficientStatistics& earlier) {
  check_class_count(options.classes, "classes");
  check_categories(options.categories, data.columns());
  check_smoothing(options.alpha, "alpha");
  check_smoothing(options.var_smoothing, "var_smoothing");
  data.context().begin_stage("Counting", 2);
  const ValueRange value_range = validate_input(data, {.missing = !is_gaussian});
  Estimate result = (is_gaussian ? fit_gaussian : fit_mixed)(data, value_range, options, earlier);
  if (!options.priors.empty()) {
    check_priors(options.priors, options.classes, "The priors");
    result.model.priors = options.priors;
  }
  return result;
}

std::vector<double> count_rows(Dataset& data, Index classes) {
  check_class_count(classes, "classes");
  data.context().begin_stage("Counting", 2);
  return class_totals(data, validate_input(data, allowed_counts), classes);
}

CountModel estimate_from_counts(Context& context, std::span<const double> totals, const CountOptions& options) {
  const Index columns = std::ssize(totals) / options.classes - 1;
  if (options.alpha.size() != 1 && std::ssize(options.alpha) != columns) {
    throw InputError(
        message("alpha must be one number, or one for each of ", columns, " columns, not ", options.alpha.size(), "."));
  }
  for (const double alpha : options.alpha) check_smoothing(alpha, "alpha");
  CountModel model{options.priors, huge_page_zeros(options.classes * columns)};
  context.for_ranges(options.classes, 8 * columns, [&](Index first, Index last) {
    for (Index label = first; label < last; ++label) {
      find_log_proportions(totals.subspan(label * (columns + 1), columns), options.alpha,
                           &model.log_probabilities[label * columns]);
    }
  });
  double all_weight = 0;
  for (Index label = 0; label < options.classes; ++label) {
    const double weight = totals[label * (columns + 1) + columns];
    if (options.priors.empty()) model.log_priors.push_back(weight);
    all_weight += weight;
  }
  for (double& prior : model.log_priors) prior /= options.priors.empty() ? all_weight : 1;
  check_priors(model.log_priors, options.classes, "The priors");
  for (double& prior : model.log_priors) prior = log_of_any(prior);
  return model;
}

Predictor predictor_of(const CountModel& model) {
  const Index classes = std::ssize(model.log_priors);
  const auto is_logarithm = [](double value) { return value <= max_value; };
  if (classes == 0 || std::ssize(model.log_probabilities) % classes != 0 ||
      !std::ranges::all_of(model.log_priors, is_logarithm) ||
      !std::ranges::all_of(model.log_probabilities, is_logarithm)) {
    throw InputError("The model's log-probabilities are NaN, or do not fit its classes.");
  }
  const Index columns = std::ssize(model.log_probabilities) / classes;
  Densities densities(DensityForm::counts, classes, columns);
  std::ranges::copy(model.log_priors, densities.table.begin());
  for (Index column = 0; column < columns; ++column) {
    for (Index label = 0; label < classes; ++label) {
      densities.at(1 + column, label) = model.log_probabilities[label * columns + column];
    }
  }
  const auto prepare = [columns](Dataset& data) {
    require_columns(data, columns);
    if (data.is_sparse()) return;  // Its values were checked when it was opened.
    data.context().begin_stage("Checking", 1);
    validate_input(data, allowed_counts, true);
  };
  return {std::move(densities), prepare};
}

}  // namespace orefold::bayes
