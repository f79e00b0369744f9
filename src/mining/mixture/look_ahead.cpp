#include "mining/mixture/look_ahead.hpp"

#include <algorithm>
#include <cmath>

#include "mining/classes/sample.hpp"
#include "mining/classes/selection.hpp"
#include "mining/kmeans/driver.hpp"
#include "mining/mixture/em_solver.hpp"
#include "mining/mixture/rounding.hpp"

namespace orefold::mixture {
namespace {

constexpr Index most_sampled_rows = 4000;

/// With more columns, the sample has too few rows for so many matrices, and they would take long.
constexpr Index most_columns_with_matrices = 8;

/// Leaves out the rows without weight. A dropped row is one of them, and may hold NaN.
GatheredRows rows_with_weight(const GatheredRows& sample) {
  GatheredRows kept{{sample.rows.columns, {}}, {}};
  for (Index row = 0; row < sample.rows.count(); ++row) {
    if (sample.weights[row] == 0) continue;
    kept.rows.append(sample.rows[row]);
    kept.weights.push_back(sample.weights[row]);
  }
  return kept;
}

/// Returns the mean log-likelihood that a quick fit would have on other rows, or nothing if the fit is singular.
std::optional<double> quick_score(Dataset& sample, const Options& options, const MixtureShape& shape, double rows) {
  EmSolver em(sample, validate_input(sample), options.regularisation);
  const kmeans::Options clustering{.clusters = static_cast<int>(shape.components),
                                   .start = {},
                                   .max_iterations = look_ahead_iterations,
                                   .seed = options.seed};
  try {
    EmResult fit{em.from_centres(shape.covariance, kmeans::find_centres(sample, em.value_range(), clustering))};
    for (int step = 0; step < look_ahead_iterations; ++step) fit = em.next(fit.model);
    return corrected_for_overfit(fit.lower_bound, shape.free_parameters(), rows) -
           degenerate_gain(fit.model, rows) / rows;
  } catch (const SingularCovariance&) {
    return std::nullopt;
  }
}

}  // namespace

SearchSample draw_search_sample(Dataset& data, const Options& options, int most) {
  const RandomStream random = RandomStream{options.seed}.branch(-1);
  GatheredRows sample = rows_with_weight(draw_sample(data, most_sampled_rows, most, random.branch(0)));
  std::vector<double> steps = rounding_steps(sample.rows);
  return {std::move(sample.rows), std::move(sample.weights), std::move(steps)};
}

double gain_ahead(Context& context, const SearchSample& sample, const Options& options, const Model& best, int most) {
  const double rows = effective_rows(sample.weights);
  MixtureShape shape{options.covariance, classes_to_look_at(most, rows), sample.rows.columns};
  if (shape.components <= std::ssize(best.weights)) return 0;

  const Points spread = dequantized(sample.rows, sample.steps, RandomStream{options.seed}.branch(-1).branch(1));
  const auto opened = open_sample(context, spread, sample.weights);
  std::optional<double> score;
  if (!shape.is_correlated() || shape.columns <= most_columns_with_matrices)
    score = quick_score(*opened, options, shape, rows);
  if (!score && shape.is_correlated()) {
    shape.covariance = Covariance::diagonal;
    score = quick_score(*opened, options, shape, rows);
  }
  if (!score) return 0;
  return *score - likelihood_of(*open_sample(context, sample.rows, sample.weights), densities_of(best)).mean();
}

}  // namespace orefold::mixture
