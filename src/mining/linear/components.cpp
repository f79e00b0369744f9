// Finds principal components within a basis: all the features, or a subspace that iteration has turned towards the
// leading components (Halko, Martinsson and Tropp, 2011).

#include <cmath>

#include "core/random.hpp"
#include "core/require.hpp"
#include "engine/statistics/class_sums.hpp"
#include "engine/statistics/features.hpp"
#include "mining/linear/driver.hpp"
#include "mining/linear/lanczos.hpp"
#include "mining/linear/scatter.hpp"
#include "mining/linear/used_columns.hpp"

namespace orefold::linear {
namespace {

/// Beyond this many features, factorising their covariance matrix takes longer than a few more passes.
constexpr Index most_for_covariance = 2048;

/// An eigenvalue below this fraction of the largest has too few digits.
constexpr double least_resolved = 1e-7;

class ComponentFinder {
 public:
  ComponentFinder(Dataset& data, const ComponentOptions& options, Components& found, Index count)
      : data_(data), options_(options), found_(found), features_(data.width()), count_(count) {}

  void by_covariance() {
    const Scatter scatter = scatter_of(data_, 0);
    mean_ = scatter.mean;
    for (Index at = 0; at < features_; ++at) found_.total_variance += scatter.matrix[at][at] / scatter.weight;
    add_components(scatter, nullptr, 0);
  }

  void by_iteration(const ValueRange& value_range, Index width) {
    data_.context().begin_stage("Iterating", static_cast<int>(options_.iterations) + 2);
    const Multiply multiply = multiplier(value_range);
    Points basis = random_basis(width);
    // A subspace that is as large as the rows' own is found at once.
    const Index iterations = width >= found_.rows ? std::min<Index>(options_.iterations, 1) : options_.iterations;
    for (Index iteration = 0; iteration <= iterations; ++iteration) {
      basis = multiply(basis);
      orthonormalise(data_.context(), basis, iteration < iterations);
    }
    add_components(scatter_along(data_, mean_, basis), &basis, 0);
  }

  void by_lanczos(const ValueRange& value_range) {
    const auto random_rows = [&](Index width) { return random_basis(width); };
    data_.context().begin_stage("Iterating", 1);
    const Points basis =
        leading_eigenvectors(data_.context(), multiplier(value_range), random_rows, count_, options_.eigensolver);
    add_components(scatter_along(data_, mean_, basis), &basis, 0);
  }

  const std::vector<double>& mean() const { return mean_; }

 private:
  Points random_basis(Index width) const {
    Points basis = zero_matrix(width, features_);
    const RandomStream random = RandomStream{options_.seed}.branch(0);
    for (Index at = 0; double& value : basis.values) value = random.uniform(at++) - 0.5;
    return basis;
  }

  /// Finds the means, and returns a function that multiplies by the features' cross products in one pass.
  Multiply multiplier(const ValueRange& value_range) {
    const std::vector<Moments> moments = column_moments(data_, value_range, true);
    mean_.reserve(features_);
    for (const Moments& own : moments) {
      mean_.push_back(own.mean);
      found_.total_variance += own.variance;
    }
    return [this, summer = SlopeSummer(data_, moments), weight = moments.front().weight](const Points& basis) {
      if (data_.is_sparse() && !options_.centres)
        return times_cross_products(summer, std::vector<double>(features_), basis);
      Points products = times_cross_products(summer, mean_, basis);
      for (Index row = 0; row < basis.count() && !options_.centres; ++row)
        add_multiple(products[row], weight * dot_of(mean_, basis[row]), mean_);
      return products;
    };
  }

  /// Adds the components that are still wanted, from a scatter in a basis, or in the features without one. Those that
  /// it cannot resolve are found by another pass, among themselves.
  void add_components(const Scatter& scatter, const Points* basis, int depth) {
    const Index wanted = count_ - std::ssize(found_.variances);
    const Points uncentred = options_.centres ? Points{} : scatter.products(false);
    const Points& products = options_.centres ? scatter.matrix : uncentred;
    Spectrum spectrum = spectrum_of(data_.context(), products, wanted, options_.eigensolver);
    const auto is_resolved = [&](double value) { return value >= least_resolved * spectrum.values[0]; };
    const Index resolved = depth < 2 ? std::ranges::count_if(spectrum.values, is_resolved) : wanted;
    if (resolved < wanted && wanted < products.columns)
      spectrum = spectrum_of(data_.context(), products, products.columns, options_.eigensolver);
    Points directions = basis != nullptr ? combinations(data_.context(), spectrum.vectors, *basis) : spectrum.vectors;
    for (Index at = 0; at < resolved; ++at) {
      const std::span own = spectrum.vectors[at];
      const double squares = options_.centres ? spectrum.values[at] : dot_of(own, times(scatter.matrix, own));
      found_.singular_values.push_back(std::sqrt(spectrum.values[at]));
      found_.variances.push_back(std::max(squares, 0.0) / scatter.weight);
      add_direction(directions[at]);
    }
    if (resolved == wanted) return;
    directions.values.erase(directions.values.begin(), directions.values.begin() + resolved * features_);
    add_components(scatter_along(data_, mean_, directions), &directions, depth + 1);
  }

  void add_direction(std::span<const double> direction) {
    const double sign = std::ranges::max(direction, {}, [](double value) { return std::abs(value); }) < 0 ? -1 : 1;
    for (const double value : direction) found_.model.coefficients.push_back(sign * value + 0.0);
  }

  Dataset& data_;
  const ComponentOptions& options_;
  Components& found_;
  Index features_;
  Index count_;
  std::vector<double> mean_;
};

Components find_components(Dataset& data, const ComponentOptions& options) {
  const Index features = feature_count(options.features.categories, data.raw_width());
  require_within("n_components", options.components, 0, features);
  LearntFeatures learnt = learn_features(data, options.features, false);
  if (options.components > learnt.rows)
    throw InputError(message("n_components is ", options.components, ", but n_samples=", learnt.rows, "."));
  const Index count = options.components > 0 ? options.components : std::min(features, learnt.rows);
  const Index width = std::min(count + options.oversamples, features);
  const bool is_wide =
      features > (data.is_sparse() ? most_sparse_for_scatter : most_for_covariance) && width < features / 2;
  // As in scikit-learn, the principal components of sparse rows are exact unless asked otherwise.
  const bool may_be_rough = is_wide && !(data.is_sparse() && options.centres);
  const bool iterates =
      options.method == Decomposer::automatic ? may_be_rough : options.method == Decomposer::randomized;
  const bool uses_lanczos = !iterates && is_wide && data.is_sparse();
  const Reservation held = iterates || uses_lanczos
                               ? data.context().budget(host).reserve(64 * width * features, "the components")
                               : reserve_matrices(data, features);
  Components found{{data.raw_width(), std::move(learnt.features), {}, std::vector<double>(count)}, learnt.rows, {}, {}};
  ComponentFinder finder(data, options, found, count);
  if (iterates) finder.by_iteration(learnt.value_range, width);
  if (!iterates) uses_lanczos ? finder.by_lanczos(learnt.value_range) : finder.by_covariance();
  if (options.centres) found.model.origin = finder.mean();
  return found;
}

}  // namespace

Components fit_components(Dataset& data, ComponentOptions options) {
  require_within("The number of iterations", options.iterations, 0, 10'000);
  require_within("n_oversamples", options.oversamples, 0, INT32_MAX);
  const Index width = options.components > 0 ? options.components + options.oversamples : data.raw_width();
  const UsedColumns used(data, options.features, std::max(2 * width + 2, most_sparse_for_scatter));
  options.features = used.narrowed(options.features);
  Components found = find_components(data, options);
  found.model = used.widened(std::move(found.model));
  return found;
}

}  // namespace orefold::linear
