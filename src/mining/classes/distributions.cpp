#include "mining/classes/distributions.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/message.hpp"
#include "engine/features.hpp"
#include "orefold/error.hpp"

namespace orefold {
namespace {

/// Without any count, all are equally likely.
void append_shares(std::span<const double> counts, double added, std::vector<double>& shares) {
  const auto size = static_cast<double>(counts.size());
  const double total = std::accumulate(counts.begin(), counts.end(), 0.0) + added * size;
  for (const double count : counts) shares.push_back(total > 0 ? (count + added) / total : 1 / size);
}

double variance_of(const Moments& seen, const ColumnPrior& prior) {
  double variance = seen.weight > 0 ? seen.variance : prior.overall.variance;
  if (prior.rows > 0)
    variance = (seen.weight * seen.variance + prior.rows * prior.variance) / (seen.weight + prior.rows);
  return std::max(variance + prior.added_variance, prior.least_variance);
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
              std::ranges::all_of(model.probabilities, [](double share) { return share >= 0 && share <= 1; });
  for (Index index = 0; fits && index < classes * columns; ++index) {
    const double variance = model.variances[index];
    fits = model.categories[index % columns] > 0 ||
           (Allowed{}.has(model.means[index]) && variance >= 0 && std::isfinite(variance));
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
  std::copy_n(sums.terms().begin(), statistics.tallies.size(), statistics.tallies.begin());
  for (Index label = 0; label < sums.classes(); ++label) statistics.weights[label] = sums.rounded(label, 0);
  context.for_ranges(std::ssize(statistics.moments), 700, [&](Index first, Index last) {
    for (Index index = first; index < last; ++index) {
      const Index column = index % slots.columns();
      if (slots.categories[column] == 0) statistics.moments[index] = sums.moments(index / slots.columns(), column);
    }
  });
  return statistics;
}

ClassModel estimate(const ClassStatistics& statistics, std::span<const ColumnPrior> priors, double class_rows) {
  const Slots& slots = statistics.slots;
  ClassModel model;
  model.categories = slots.categories;
  append_shares(statistics.weights, class_rows, model.priors);
  model.means.assign(statistics.moments.size(), NAN);
  model.variances = model.means;
  for (Index index = 0; index < std::ssize(statistics.moments); ++index) {
    const Index column = index % slots.columns();
    const ColumnPrior& prior = priors[column];
    if (slots.categories[column] > 0) {
      const Index first = index / slots.columns() * slots.count() + slots.starts[column];
      append_shares(std::span(statistics.tallies).subspan(first, slots.categories[column]), prior.rows,
                    model.probabilities);
      continue;
    }
    const Moments& seen = statistics.moments[index];
    model.means[index] = seen.weight > 0 ? seen.mean : prior.overall.mean;
    model.variances[index] = variance_of(seen, prior);
  }
  return model;
}

Densities densities_of(const ClassModel& model) {
  // A variance of zero stands for this one, so that densities stay finite.
  constexpr double least_variance = 1e-300;
  check_model(model);
  const Index columns = std::ssize(model.categories);
  Densities densities(Form::independent, std::ssize(model.priors), columns, model.categories);
  auto probability = model.probabilities.begin();
  for (Index label = 0; label < densities.classes; ++label) {
    densities.at(0, label) = log_of_any(model.priors[label]);
    for (Index column = 0; column < columns; ++column) {
      for (Index code = 0; code < model.categories[column]; ++code) {
        densities.at(densities.slots.starts[column] + code, label) = log_of_any(*probability++);
      }
      if (model.categories[column] > 0) continue;
      const Index index = label * columns + column;
      const double deviation = std::sqrt(std::max(model.variances[index], least_variance));
      densities.set_gaussian(label, column, model.means[index], 1 / deviation);
    }
  }
  return densities;
}

Index free_parameters(const ClassModel& model) {
  Index per_class = 1;
  for (const std::int32_t count : model.categories) per_class += count > 0 ? count - 1 : 2;
  return per_class * std::ssize(model.priors) - 1;
}

Predictor predictor_of(const ClassModel& model, bool allows_missing) {
  const auto prepare = [allows_missing, columns = std::ssize(model.categories)](Dataset& data) {
    require_columns(data, columns);
    data.context().begin_stage("Checking", 1);
    survey(data, {.missing = allows_missing}, true);
  };
  return {densities_of(model), prepare, free_parameters(model)};
}

}  // namespace orefold
