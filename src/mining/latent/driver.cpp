#include "mining/latent/driver.hpp"

#include <algorithm>
#include <numbers>
#include <numeric>

#include "core/message.hpp"
#include "engine/open_data.hpp"
#include "engine/statistics/features.hpp"
#include "mining/classes/selection.hpp"
#include "mining/classes/two_values.hpp"
#include "mining/latent/pass.hpp"
#include "mining/latent/start.hpp"
#include "orefold/error.hpp"

namespace orefold::latent {
namespace {

void check(const Options& options, const Dataset& data) {
  check_class_count(options.classes != 0 ? options.classes : options.max_classes, "classes");
  check_categories(options.categories, data.columns());
  if (options.restarts < 1 || options.max_iterations < 1 || !(options.tolerance >= 0)) {
    throw InputError("restarts and max_iterations must be at least 1, and tolerance at least 0.");
  }
  if (!(options.prior_strength >= 1 / max_weight && options.prior_strength <= max_weight)) {
    throw InputError(message("prior_strength must lie between ", 1 / max_weight, " and ", max_weight, "."));
  }
}

/// Returns a column's variance floor. Without one, a class could claim any likelihood by shrinking onto one repeated
/// value. The floor of whole numbers keeps a density at or below 1, as befits the probability of a value.
double least_variance_of(const Moments& overall, bool is_whole) {
  if (overall.variance == 0) return 1;
  return std::max(overall.variance * 1e-14, is_whole ? std::numbers::inv_pi / 2 : 1e-300);
}

/// Returns whether the sums of a column's values and of their squares are whole. They show the rare fraction that a
/// sample misses.
bool has_whole_sums(const ClassSums& sums, Index column) {
  const Slots& slots = sums.slots();
  for (Index slot = slots.starts[column]; slots.categories[column] == 0 && slot < std::ssize(sums.terms());
       slot += slots.count()) {
    if (std::ranges::any_of(std::span(sums.terms()).subspan(slot, 2),
                            [](double term) { return term != std::floor(term); }))
      return false;
  }
  return true;
}

ClassStatistics statistics_of(const Densities& model, std::span<const double> sums) {
  const Slots& slots = model.slots;
  ClassStatistics statistics(model.classes, slots);
  for (Index label = 0; label < model.classes; ++label) {
    const auto sum = [&](Index slot) { return sums[slot * model.stride() + label]; };
    statistics.weights[label] = sum(0);
    for (Index slot = 0; slot < slots.count(); ++slot)
      statistics.category_counts[label * slots.count() + slot] = sum(slot);
    for (Index column = 0; column < slots.columns(); ++column) {
      const Index slot = slots.starts[column];
      if (slots.categories[column] > 0 || sum(slot + 2) <= 0) continue;
      const double weight = sum(slot + 2);
      const double shift = sum(slot) / weight;
      statistics.moments[label * slots.columns() + column] = {weight, model.view().at<double>(slot, label) + shift,
                                                              std::max(sum(slot + 1) / weight - shift * shift, 0.0)};
    }
  }
  return statistics;
}

ClassModel largest_first(const ClassModel& model) {
  std::vector<Index> order(model.priors.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](Index label) { return std::pair(-model.priors[label], label); });
  const auto reordered = [&](const std::vector<double>& values) {
    const Index width = std::ssize(values) / std::ssize(order);
    std::vector<double> result;
    for (const Index label : order)
      result.insert(result.end(), values.begin() + label * width, values.begin() + (label + 1) * width);
    return result;
  };
  return {model.categories,
          reordered(model.priors),
          reordered(model.means),
          reordered(model.variances),
          reordered(model.probabilities),
          model.two_values,
          reordered(model.high_probabilities)};
}

/// Fits latent classes to one dataset: it sets the priors, runs the restarts, and can choose the number of classes.
class Fitter {
 public:
  /// `sums` are those of all rows as one class.
  Fitter(Dataset& data, const Options& options, const ValueRange& value_range, const ClassSums& sums)
      : data_(data),
        options_(options),
        overall_(ClassStatistics::of(data.context(), sums)),
        two_values_(find_two_values(data, sums)),
        sample_(data, overall_.slots.categories, options.classes != 0 ? options.classes : options.max_classes,
                RandomStream{options.seed}.branch(0)) {
    if (options.classes == 0 && data.rows() > 1) require_weight_to_choose(overall_.weights[0]);
    const ClassSums unweighted = class_sums(data, value_range, 1, options.categories, false);
    for (Index column = 0; column < data.columns(); ++column) {
      const bool is_whole = sample_.is_whole(column) && has_whole_sums(unweighted, column);
      least_variances_.push_back(least_variance_of(overall_.moments[column], is_whole));
    }
  }

  Fit fit_with(int classes) const {
    constexpr double bytes_per_sum = 96;
    data_.context().budget(host).require(
        bytes_per_sum * static_cast<double>(round_up(classes, class_lanes) * overall_.slots.count()),
        "the classes and their sums");
    const RandomStream seeds = RandomStream{options_.seed}.branch(classes);
    Fit best = best_of_restarts(classes > 1 ? options_.restarts : 1, [&](int restart) {
      return run(data_, sample_.clustered(classes, seeds.bits(restart)), options_.max_iterations);
    });
    best.model = largest_first(best.model);
    // This is what the prior would leave for a category without rows, in one class of all rows.
    best.model.unseen_probability = options_.prior_strength / (overall_.weights[0] + options_.prior_strength);
    return best;
  }

  Fit fit_by_bic(int most) const {
    BicTrial<Fit> first = try_with(1);
    const Index per_class = free_parameters(first.fit.model) + 1;
    return best_by_bic(
        std::move(first), {most, overall_.weights[0], per_class, options_.tolerance},
        [&](int count) { return try_with(count); }, [&](const Fit& best) { return gain_ahead(best.model, most); });
  }

 private:
  BicTrial<Fit> try_with(int classes) const {
    Fit fit = fit_with(classes);
    const double bic = likelihood_of(data_, densities_of(fit.model)).bic(free_parameters(fit.model));
    return {std::move(fit), bic};
  }

  /// Estimates, by a quick fit to the sample, how much up to `most` classes would raise the mean log-likelihood.
  double gain_ahead(const ClassModel& best, int most) const {
    const double rows = effective_rows(sample_.weights());
    // A fit with many more parameters than rows could tell nothing, and might not fit in memory.
    const Index per_class = (free_parameters(best) + 1) / std::ssize(best.priors);
    const int classes =
        std::min(classes_to_look_at(most, rows), static_cast<int>(4 * rows / static_cast<double>(per_class)));
    if (classes <= std::ssize(best.priors)) return 0;
    const auto sample = sample_.open();
    const ClassModel quick = run(*sample, sample_.clustered(classes, options_.seed), look_ahead_iterations).model;
    const auto score = [&](const ClassModel& model) { return likelihood_of(*sample, densities_of(model)).mean(); };
    return corrected_for_overfit(score(quick), free_parameters(quick), rows) - score(best);
  }

  /// A variance is drawn towards the mean of those within the starting classes. The whole column's would swamp
  /// classes that lie far apart.
  std::vector<ColumnPrior> priors_for(const ClassStatistics& start) const {
    const Slots& slots = overall_.slots;
    std::vector<ColumnPrior> priors(slots.columns());
    for (Index column = 0; column < slots.columns(); ++column) {
      double weight = 0;
      double scatter = 0;
      for (Index index = column; index < std::ssize(start.moments); index += slots.columns()) {
        weight += start.moments[index].weight;
        scatter += start.moments[index].weight * start.moments[index].variance;
      }
      const Moments& overall = overall_.moments[column];
      const int values = is_two_valued(two_values_, column) ? 2 : std::max(slots.categories[column], 1);
      priors[column] = {.overall = overall,
                        .rows = options_.prior_strength / values,
                        .variance = scatter > 0 ? scatter / weight : 0,
                        .least_variance = least_variances_[column]};
    }
    return priors;
  }

  double class_rows(Index classes) const { return options_.prior_strength / static_cast<double>(classes); }

  /// Returns the log-prior up to a constant, which is chosen so that starts with different prior variances compare.
  double log_prior(const ClassModel& model, std::span<const ColumnPrior> priors) const {
    double total = 0;
    auto probability = model.probabilities.begin();
    for (Index index = 0; const double share : model.priors) {
      total += class_rows(std::ssize(model.priors)) * log_of_any(share);
      for (Index column = 0; column < std::ssize(priors); ++column, ++index) {
        const ColumnPrior& prior = priors[column];
        const Index categories = model.categories[column];
        for (Index code = 0; code < categories; ++code) total += prior.rows * log_of_any(*probability++);
        if (categories > 0) continue;
        if (is_two_valued(two_values_, column)) {
          for (const double log : bernoulli_logs(model.high_probabilities[index])) total += prior.rows * log;
          continue;
        }
        const double variance = model.variances[index];
        const double usual = std::max(prior.variance, prior.least_variance);
        total -= prior.rows / 2 * (log_of_any(variance) - log_of_any(usual) + prior.variance / variance);
      }
    }
    return total;
  }

  Fit run(Dataset& data, const ClassStatistics& start, int max_iterations) const {
    const std::vector<ColumnPrior> priors = priors_for(start);
    const double pseudo_count = class_rows(std::ssize(start.weights));
    Fit fit{estimate(start, priors, pseudo_count, two_values_), false, {}, {}};
    data.context().begin_stage("Fitting", max_iterations);
    while (!fit.converged && std::ssize(fit.lower_bounds) < max_iterations) {
      const ExpectationPass pass{densities_of(fit.model)};
      const TileTotals totals = totals_of(data.fold(pass), pass.size());
      const double bound = (totals.log_likelihood + log_prior(fit.model, priors)) / overall_.weights[0];
      fit.converged = !fit.lower_bounds.empty() && std::abs(bound - fit.lower_bounds.back()) < options_.tolerance;
      fit.lower_bounds.push_back(bound);
      fit.model = estimate(statistics_of(pass.model, totals.sums), priors, pseudo_count, two_values_);
    }
    return fit;
  }

  Dataset& data_;
  const Options& options_;
  ClassStatistics overall_;
  std::vector<double> two_values_;
  StartSample sample_;
  std::vector<double> least_variances_;
};

}  // namespace

Workload workload_of(const Options& options) {
  constexpr int usual_iterations = 30;
  constexpr int usual_classes = 8;
  const Index fits = Index{options.restarts} * (options.classes != 0 ? 1 : usual_classes);
  return {fits * std::min(options.max_iterations, usual_iterations) + 2, 32 * Index{std::max(options.classes, 4)}};
}

Fit fit(Dataset& data, const Options& options) {
  check(options, data);
  data.context().begin_stage("Checking", 3);
  const ValueRange value_range = validate_input(data, {.missing = true});
  if (data.rows() < options.classes) {
    throw InputError(
        message("There are fewer rows than classes: n_samples=", data.rows(), ", n_classes=", options.classes, "."));
  }
  const Fitter fitter(data, options, value_range, class_sums(data, value_range, 1, options.categories));
  if (options.classes != 0) return fitter.fit_with(options.classes);
  return fitter.fit_by_bic(static_cast<int>(std::min<Index>(options.max_classes, data.rows())));
}

Fit fit(const Matrix& rows, const Options& options, const Config& config, std::span<const double> weights) {
  return together(config, [&] {
    Context context(config);
    return fit(*open_dataset(context, {rows, weights, {}}, workload_of(options)), options);
  });
}

Fit fit(Data& data, const Options& options) {
  return detail::OpenData::call(
      data, [&](const detail::OpenData::Call& call) { return fit(*call.own_dataset(workload_of(options)), options); });
}

}  // namespace orefold::latent
