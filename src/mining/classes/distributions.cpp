#include "mining/classes/distributions.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/message.hpp"
#include "engine/statistics/features.hpp"
#include "orefold/error.hpp"

namespace orefold {
namespace {

/// Appends the counts' smoothed proportions. Without any count, all are equally likely.
void append_proportions(std::span<const double> counts, double added, std::vector<double>& proportions) {
  const auto size = static_cast<double>(counts.size());
  const double total = std::accumulate(counts.begin(), counts.end(), 0.0) + added * size;
  for (const double count : counts) proportions.push_back(total > 0 ? (count + added) / total : 1 / size);
}

double variance_of(const Moments& seen, const ColumnPrior& prior) {
  double variance = seen.weight > 0 ? seen.variance : prior.overall.variance;
  if (prior.rows > 0)
    variance = (seen.weight * seen.variance + prior.rows * prior.variance) / (seen.weight + prior.rows);
  return std::max(variance + prior.added_variance, prior.least_variance);
}

/// Completes a class's Bernoulli column, whose mean is set.
void estimate_bernoulli(ClassModel& model, Index index, double weight, double pseudo_count) {
  const Index column = index % std::ssize(model.categories);
  const double low = model.two_values[2 * column];
  const double gap = model.two_values[2 * column + 1] - low;
  const double share = std::clamp((model.means[index] - low) / gap, 0.0, 1.0);
  const double high = weight > 0 ? (weight * share + pseudo_count) / (weight + 2 * pseudo_count) : 0.5;
  model.high_probabilities[index] = high;
  model.variances[index] = high * (1 - high) * gap * gap;
}

/// Stores a Bernoulli column as a Gaussian, so that the kernels need no form for it. A bell curve about the class's
/// mean passes through both probabilities, and gives any other value a density too.
void set_bernoulli(Densities& densities, const ClassModel& model, Index label, Index column) {
  const Index index = label * densities.columns + column;
  const double low = model.two_values[2 * column];
  const double gap = model.two_values[2 * column + 1] - low;
  const auto [log_low, log_high] = bernoulli_logs(model.high_probabilities[index]);
  // These are in units of the gap. Any curvature will do if the mean is in the middle, where the quotient is 0 / 0.
  const double lean = 2 * (model.means[index] - low) / gap - 1;
  const double fitted = std::abs(lean) > 1e-6 ? (log_high - log_low) / lean : 0;
  const double curvature = fitted > 0 ? fitted : 2;
  const double centre = (1 + (log_high - log_low) / curvature) / 2;
  const Index slot = densities.slots.starts[column];
  densities.at(slot, label) = low + centre * gap;
  densities.at(slot + 1, label) = std::sqrt(curvature) / gap;
  densities.at(slot + 2, label) = log_low + curvature * centre * centre;
}

void set_unseen(Densities& densities, double probability) {
  for (Index column = 0; column < densities.columns; ++column) {
    const std::int32_t count = densities.slots.categories[column];
    if (count == 0) continue;
    double least = log_of_any(probability / count);
    for (Index slot = densities.slots.starts[column]; slot < densities.slots.starts[column + 1]; ++slot) {
      for (Index label = 0; label < densities.classes; ++label) least = std::min(least, densities.at(slot, label));
    }
    densities.table[densities.slot_count() * densities.stride() + column] = least;
  }
}

void set_zero_masses(Densities& densities, const ClassModel& model) {
  densities.add_zero_slots();
  for (Index index = 0; index < std::ssize(model.zero_probabilities); ++index) {
    const Index label = index / densities.columns;
    const Index column = index % densities.columns;
    if (model.categories[column] > 0 || is_missing(model.zero_probabilities[index])) continue;
    const auto [log_other, log_zero] = bernoulli_logs(model.zero_probabilities[index]);
    densities.at(densities.slots.starts[column] + 2, label) += log_other;
    densities.at(densities.zero_slot + column, label) = log_zero;
  }
}

bool is_probability(double value) {
  return value >= 0 && value <= 1;
}

Index category_count(const Categories& categories) {
  return std::accumulate(categories.begin(), categories.end(), Index{0});
}

void check_model(const ClassModel& model) {
  const Index classes = std::ssize(model.priors);
  const Index columns = std::ssize(model.categories);
  check_categories(model.categories, columns);
  check_priors(model.priors, classes, "The model's priors");
  bool fits = std::ssize(model.means) == classes * columns && model.variances.size() == model.means.size() &&
              std::ssize(model.probabilities) == classes * category_count(model.categories) &&
              std::ranges::all_of(model.probabilities, is_probability) && is_probability(model.unseen_probability) &&
              (model.two_values.empty() ||
               (std::ssize(model.two_values) == 2 * columns && model.high_probabilities.size() == model.means.size()));
  const auto is_absent_or_probability = [](double value) { return is_missing(value) || is_probability(value); };
  fits = fits && (model.zero_probabilities.empty() || model.zero_probabilities.size() == model.means.size()) &&
         std::ranges::all_of(model.zero_probabilities, is_absent_or_probability);
  for (Index index = 0; fits && index < classes * columns; ++index) {
    const double variance = model.variances[index];
    fits = model.categories[index % columns] > 0 ||
           (AllowedValues{}.has(model.means[index]) && variance >= 0 && std::isfinite(variance));
    if (!fits || !is_two_valued(model.two_values, index % columns)) continue;
    const double* values = &model.two_values[2 * (index % columns)];
    fits = AllowedValues{}.has(values[0]) && AllowedValues{}.has(values[1]) &&
           is_probability(model.high_probabilities[index]);
  }
  if (!fits) throw InputError("The model's means, variances and probabilities do not fit its classes and columns.");
}

}  // namespace

void check_class_count(Index count, std::string_view what) {
  if (count >= 1 && count <= max_classes) return;
  throw InputError(message("The number of ", what, " must be between 1 and ", max_classes, ", not ", count, "."));
}

void check_priors(std::span<const double> priors, Index classes, std::string_view what) {
  if (std::ssize(priors) != classes) {
    throw InputError(message(what, " must have an entry for each of ", classes, " classes, not ", priors.size(), "."));
  }
  if (!std::ranges::all_of(priors, [](double prior) { return allowed_weights.has(prior); }) ||
      std::ranges::none_of(priors, [](double prior) { return prior > 0; })) {
    throw InputError(message(what, " must be finite and not negative, and one must be above zero."));
  }
}

ClassStatistics ClassStatistics::of(Context& context, const ClassSums& sums) {
  ClassStatistics statistics(sums.classes(), sums.slots());
  const Slots& slots = statistics.slots;
  std::copy_n(sums.terms().begin(), statistics.category_counts.size(), statistics.category_counts.begin());
  for (Index label = 0; label < sums.classes(); ++label) statistics.weights[label] = sums.rounded(label, 0);
  context.for_ranges(std::ssize(statistics.moments), 700, [&](Index first, Index last) {
    for (Index index = first; index < last; ++index) {
      const Index column = index % slots.columns();
      if (slots.categories[column] == 0) statistics.moments[index] = sums.moments(index / slots.columns(), column);
    }
  });
  return statistics;
}

ClassModel estimate(const ClassStatistics& statistics, std::span<const ColumnPrior> priors, double class_rows,
                    std::span<const double> two_values) {
  const Slots& slots = statistics.slots;
  ClassModel model;
  model.categories = slots.categories;
  append_proportions(statistics.weights, class_rows, model.priors);
  model.means.assign(statistics.moments.size(), NAN);
  model.variances = model.means;
  model.two_values.assign(two_values.begin(), two_values.end());
  if (!two_values.empty()) model.high_probabilities = model.means;
  for (Index index = 0; index < std::ssize(statistics.moments); ++index) {
    const Index column = index % slots.columns();
    const ColumnPrior& prior = priors[column];
    if (slots.categories[column] > 0) {
      const Index first = index / slots.columns() * slots.count() + slots.starts[column];
      append_proportions(std::span(statistics.category_counts).subspan(first, slots.categories[column]), prior.rows,
                         model.probabilities);
      continue;
    }
    const Moments& seen = statistics.moments[index];
    model.means[index] = seen.weight > 0 ? seen.mean : prior.overall.mean;
    model.variances[index] = variance_of(seen, prior);
    if (is_two_valued(two_values, column)) estimate_bernoulli(model, index, seen.weight, prior.rows);
  }
  return model;
}

std::array<double, 2> bernoulli_logs(double high_probability) {
  constexpr double least = 1e-300;
  return {log_of_any(std::max(1 - high_probability, least)), log_of_any(std::max(high_probability, least))};
}

Densities densities_of(const ClassModel& model) {
  // A variance of zero stands for this one, so that densities stay finite.
  constexpr double least_variance = 1e-300;
  check_model(model);
  const Index columns = std::ssize(model.categories);
  Densities densities(DensityForm::independent, std::ssize(model.priors), columns, model.categories);
  auto probability = model.probabilities.begin();
  for (Index label = 0; label < densities.classes; ++label) {
    densities.at(0, label) = log_of_any(model.priors[label]);
    for (Index column = 0; column < columns; ++column) {
      for (Index code = 0; code < model.categories[column]; ++code) {
        densities.at(densities.slots.starts[column] + code, label) = log_of_any(*probability++);
      }
      if (model.categories[column] > 0) continue;
      if (is_two_valued(model.two_values, column)) {
        set_bernoulli(densities, model, label, column);
        continue;
      }
      const Index index = label * columns + column;
      const double deviation = std::sqrt(std::max(model.variances[index], least_variance));
      densities.set_gaussian(label, column, model.means[index], 1 / deviation);
    }
  }
  if (model.unseen_probability > 0) set_unseen(densities, model.unseen_probability);
  if (!model.zero_probabilities.empty()) set_zero_masses(densities, model);
  return densities;
}

Index free_parameters(const ClassModel& model) {
  Index per_class = 1;
  for (Index column = 0; const std::int32_t count : model.categories) {
    const Index of_numbers = is_two_valued(model.two_values, column++) ? 1 : 2;
    per_class += count > 0 ? count - 1 : of_numbers;
  }
  return per_class * std::ssize(model.priors) - 1;
}

Predictor predictor_of(const ClassModel& model, bool allows_missing) {
  const auto prepare = [allows_missing, columns = std::ssize(model.categories)](Dataset& data) {
    require_columns(data, columns);
    data.context().begin_stage("Checking", 1);
    validate_input(data, {.missing = allows_missing}, true);
  };
  return {densities_of(model), prepare, free_parameters(model)};
}

}  // namespace orefold
