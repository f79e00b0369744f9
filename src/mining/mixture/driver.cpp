#include "mining/mixture/driver.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/message.hpp"
#include "engine/statistics/features.hpp"
#include "kernels/gaussians.hpp"
#include "mining/classes/distributions.hpp"
#include "mining/classes/selection.hpp"
#include "mining/kmeans/driver.hpp"
#include "mining/mixture/em_solver.hpp"
#include "mining/mixture/look_ahead.hpp"
#include "mining/mixture/rounding.hpp"
#include "mining/mixture/unseen.hpp"
#include "orefold/error.hpp"

namespace orefold::mixture {
namespace {

bool are_in_range(std::span<const double> values) {
  return std::ranges::all_of(values, [](double value) { return AllowedValues{}.has(value); });
}

/// Returns the options of the k-means that gives a start its means.
kmeans::Options clustering_for(const Options& options, const MixtureShape& shape, std::uint64_t seed) {
  kmeans::Options clustering{.clusters = static_cast<int>(shape.components), .start = {}, .seed = seed};
  if (options.start == Start::random_rows) clustering.seeding = kmeans::Seeding::random;
  if (options.start != Start::kmeans || shape.components == 1) clustering.max_iterations = 0;
  return clustering;
}

/// Reserves what a fit holds outside the sums of its passes, and throws unless those fit too.
Reservation reserve_room(Dataset& data, const Options& options, const MixtureShape& shape) {
  // This covers the sums with their limbs, or the matrices of this model, the next, the best and the pass.
  constexpr double bytes_per_entry = 48;
  const auto columns = static_cast<double>(shape.columns);
  const double entries = static_cast<double>(shape.components) * (columns + 1) * (shape.is_correlated() ? columns : 2);
  const std::string_view remedy =
      shape.is_correlated() ? " Or use covariance_type='diag', which needs no matrices." : "";
  if (shape.is_correlated() && shape.columns > max_correlated_columns) {
    throw LimitError(message("Covariance matrices for ", shape.columns, " columns would take ",
                             readable_bytes(2 * bytes_per_entry * entries), ", and the limit is ",
                             max_correlated_columns, " columns. Use fewer.", remedy));
  }
  // A pass's tables are padded to whole groups of components, and at least one thread has a padded tile of rows.
  const double held = bytes_per_entry * entries + columns * 4 * gaussian_group * sizeof(double);
  const double tile = columns * static_cast<double>(gaussian_tile_unit * size_of(data.type()) + 64);
  constexpr double variance_bytes = 240;  // k-means takes this much for each column to find its tolerance.
  const double start =
      options.start == Start::random
          ? 0
          : kmeans::driver_bytes(clustering_for(options, shape, 0), shape.columns) + variance_bytes * columns;
  Budget& budget = data.context().budget(host);
  const std::string_view purpose = "the components and their sums";
  try {
    budget.require(held + std::max(bytes_per_entry * entries + tile, start), purpose);
  } catch (const LimitError& error) {
    throw LimitError(message(error.what(), remedy));
  }
  return budget.reserve(static_cast<Index>(held), purpose);
}

void check_start(const Options& options, const MixtureShape& shape) {
  if (options.components == 0 && !(options.weights.empty() && options.means.empty() && options.precisions.empty())) {
    throw InputError("Starting weights, means and precisions need a given number of components.");
  }
  if (!options.weights.empty()) check_priors(options.weights, shape.components, "The starting weights");
  if (!options.means.empty() && std::ssize(options.means) != shape.components * shape.columns) {
    throw InputError(message("The starting means have ", options.means.size(), " values, not ", shape.components, " x ",
                             shape.columns, "."));
  }
  if (!options.precisions.empty() && std::ssize(options.precisions) != shape.size()) {
    throw InputError(
        message("The starting precisions have ", options.precisions.size(), " values, not ", shape.size(), "."));
  }
}

void check(const Options& options, Dataset& data) {
  check_class_count(options.components != 0 ? options.components : options.max_components, "components");
  if (options.restarts < 1 || options.max_iterations < 0 || !(options.tolerance >= 0) ||
      !(options.regularisation >= 0 && options.regularisation <= max_value)) {
    throw InputError(
        "restarts must be at least 1, and max_iterations, tolerance and regularisation at least 0 and finite.");
  }
  const MixtureShape shape{options.covariance, std::max(options.components, 1),
                           feature_count(options.features.categories, data.raw_columns())};
  reserve_room(data, options, shape);
  check_start(options, shape);
}

/// Fits mixtures to one dataset: it draws the starts, runs the restarts, and can choose the number of components.
class Fitter {
 public:
  Fitter(Dataset& data, const Options& options, const LearntFeatures& learnt)
      : data_(data),
        options_(options),
        features_(learnt.features),
        em_(data, learnt.value_range, options.regularisation) {}

  Fit fit_with(int components) {
    const MixtureShape shape{options_.covariance, components, data_.columns()};
    const Reservation held = reserve_room(data_, options_, shape);
    const bool has_one_start = is_given() || components == 1;
    Fit best = best_of_restarts(has_one_start ? 1 : options_.restarts, [&](int restart) {
      return run(start(shape, RandomStream{options_.seed}.branch(restart)));
    });
    best.model.columns = data_.raw_columns();
    best.model.features = features_;
    return best;
  }

  Fit fit_by_bic(int most) {
    Fit first = fit_with(1);
    const Likelihood likelihood = likelihood_of(data_, densities_of(first.model));
    require_weight_to_choose(likelihood.weight);
    const Index parameters = MixtureShape::of(first.model).free_parameters();
    const Index added = MixtureShape{options_.covariance, 2, data_.columns()}.free_parameters() - parameters;
    const SearchSample sample = draw_search_sample(data_, options_, most);
    return best_by_bic<Fit>(
        penalised_trial(std::move(first), likelihood, sample.steps),
        {most, likelihood.weight, added, options_.tolerance}, [&](int count) { return try_with(count, sample.steps); },
        [&](const Fit& best) { return gain_ahead(data_.context(), sample, options_, best.model, most); });
  }

 private:
  /// The BIC gives no credit for shrinking onto rounded values, or onto too few rows.
  BicTrial<Fit> penalised_trial(Fit fit, const Likelihood& likelihood, std::span<const double> steps) const {
    const Model smooth = smoothed(data_.context(), fit.model, steps);
    const double spurious_gain = likelihood.weight * smoothing_loss(fit.model, smooth, options_.regularisation) +
                                 degenerate_gain(smooth, likelihood.weight);
    return {std::move(fit), likelihood.bic(MixtureShape::of(smooth).free_parameters()) + 2 * spurious_gain};
  }

  BicTrial<Fit> try_with(int components, std::span<const double> steps) {
    try {
      Fit fit = fit_with(components);
      const Likelihood likelihood = likelihood_of(data_, densities_of(fit.model));
      return penalised_trial(std::move(fit), likelihood, steps);
    } catch (const SingularCovariance&) {
      return {};
    }
  }

  bool is_given() const { return !options_.weights.empty() && !options_.means.empty() && !options_.precisions.empty(); }

  Model drawn_start(const MixtureShape& shape, const RandomStream& random) {
    if (options_.start == Start::random) return em_.from_random_responsibilities(shape, random);
    const kmeans::Options clustering = clustering_for(options_, shape, random.key);
    return em_.from_centres(shape.covariance, centres_for(clustering));
  }

  Points centres_for(const kmeans::Options& clustering) {
    const auto bytes = static_cast<Index>(kmeans::driver_bytes(clustering, data_.columns()));
    const Reservation held = data_.context().budget(host).reserve(bytes, "the starting means");
    return kmeans::find_centres(data_, em_.value_range(), clustering);
  }

  Model start(const MixtureShape& shape, const RandomStream& random) {
    Model model = is_given() ? Model{} : drawn_start(shape, random);
    model.covariance = shape.covariance;
    if (!options_.weights.empty()) model.weights = options_.weights;
    if (!options_.means.empty()) model.means = standardized(features_, options_.means);
    if (!are_in_range(model.means)) {
      throw InputError(message("The starting means must be finite, and at most ", max_value, " in magnitude."));
    }
    if (options_.precisions.empty()) return model;
    Context& context = data_.context();
    auto factors = inverse_cholesky(context, shape, options_.precisions);
    if (factors) {
      model.covariances = squared_factors(context, shape, *factors);
      factors = inverse_cholesky(context, shape, model.covariances);
    }
    if (!factors) throw InputError("The starting precisions must be finite and positive definite.");
    model.factors = std::move(*factors);
    return model;
  }

  Fit run(Model model) {
    Fit fit{std::move(model), false, {}, {}};
    data_.context().begin_stage("Fitting", std::max(options_.max_iterations, 1));
    double earlier = options_.earlier_bound;
    while (!fit.converged && std::ssize(fit.lower_bounds) < options_.max_iterations) {
      auto [next, bound] = em_.next(fit.model);
      fit.model = std::move(next);
      fit.lower_bounds.push_back(bound);
      if (options_.on_iteration) options_.on_iteration(std::ssize(fit.lower_bounds), bound);
      fit.converged = std::abs(bound - std::exchange(earlier, bound)) < options_.tolerance;
    }
    return fit;
  }

  Dataset& data_;
  const Options& options_;
  Features features_;
  EmSolver em_;
};

}  // namespace

Workload workload_of(const Options& options, Index columns) {
  constexpr int usual_iterations = 20;
  constexpr int usual_components = 8;
  const Index fits = Index{options.restarts} * (options.components != 0 ? 1 : usual_components);
  const bool is_correlated = MixtureShape{options.covariance, 1, 1}.is_correlated();
  return {fits * (std::min(options.max_iterations, usual_iterations) + 2),
          Index{std::max(options.components, 4)} * (8 + (is_correlated ? columns : 0))};
}

Fit fit(Dataset& data, const Options& options) {
  check(options, data);
  const LearntFeatures learnt = learn_features(data, options.features, false);
  Fitter fitter(data, options, learnt);
  if (learnt.rows < std::max(options.components, 2)) {
    throw InputError(message("A mixture needs two rows, and one for each component: n_samples=", learnt.rows,
                             ", n_components=", std::max(options.components, 1), "."));
  }
  const auto most = static_cast<int>(std::min<Index>(options.max_components, learnt.rows));
  Fit result = options.components != 0 ? fitter.fit_with(options.components) : fitter.fit_by_bic(most);
  result.model.regularisation = options.regularisation;
  return result;
}

Predictor predictor_of(const Model& model) {
  check_priors(model.weights, std::ssize(model.weights), "The model's weights");
  const MixtureShape shape{model.covariance, std::ssize(model.weights),
                           feature_count(model.features.categories, model.columns)};
  bool fits = shape.columns > 0 && std::ssize(model.means) == shape.components * shape.columns &&
              are_in_range(model.means) && std::ssize(model.factors) == shape.size() &&
              std::ranges::all_of(model.factors, [](double factor) { return std::isfinite(factor * factor); });
  for (Index index = 0; fits && index < std::ssize(model.means); ++index) {
    fits = model.factors[shape.position(index / shape.columns, index % shape.columns, index % shape.columns)] > 0;
  }
  if (!fits)
    throw InputError("The model's means and precisions are not finite, or do not fit its components and columns.");
  const auto prepare = [columns = model.columns, features = model.features](Dataset& data) {
    apply_features(data, columns, features, false);
  };
  Predictor predictor{densities_of(model), prepare, shape.free_parameters()};
  if (categorical_columns(model.features.categories) > 0) {
    predictor.scorer = std::make_shared<const Predictor>(scorer_of(model, *predictor.densities));
  }
  return predictor;
}

}  // namespace orefold::mixture
