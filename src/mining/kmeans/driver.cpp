#include "mining/kmeans/driver.hpp"

#include <algorithm>
#include <cmath>

#include "core/message.hpp"
#include "engine/statistics/class_sums.hpp"
#include "kernels/centre_search.hpp"
#include "kernels/magnitude_check.hpp"
#include "kernels/tile_memory.hpp"
#include "mining/kmeans/lloyd.hpp"
#include "mining/kmeans/seeding.hpp"
#include "orefold/error.hpp"

namespace orefold::kmeans {
namespace {

void check_range(std::span<const double> values, const char* what) {
  if (!are_within(values, max_value)) {
    throw InputError(message(what, " must be finite in the data's type, and at most ", max_value, " in magnitude."));
  }
}

void check_metric(Metric metric) {
  if (metric != Metric::euclidean && metric != Metric::cosine)
    throw InputError("The metric of k-means must be Euclidean or the cosine.");
}

void check_enough_rows(const Options& options, Index rows) {
  if (rows >= options.clusters) return;
  throw InputError(message("There are fewer rows than clusters: n_samples=", rows, ", n_clusters=", options.clusters,
                           ". Ask for fewer clusters."));
}

void check(const Options& options, Dataset& data) {
  check_metric(options.metric);
  if (options.clusters < 1 || options.clusters > max_clusters) {
    throw InputError(
        message("The number of clusters must be between 1 and ", max_clusters, ", not ", options.clusters, "."));
  }
  if (data.known_rows()) check_enough_rows(options, data.rows());
  if (options.restarts < 1 || options.max_iterations < 1 || !(options.tolerance >= 0)) {
    throw InputError("restarts and max_iterations must be at least 1, and tolerance at least 0.");
  }
  const Index features = feature_count(options.features.categories, data.raw_width());
  if (!options.start.empty() && std::ssize(options.start) != options.clusters * features) {
    throw InputError(message("The starting centres have ", options.start.size(), " values, not ", options.clusters,
                             " clusters x ", features, " columns."));
  }
}

/// Reserves what the driver holds, so that rows and caches leave room for it. It throws unless the passes fit too.
Reservation reserve_memory(Dataset& data, const Options& options) {
  // The sums have three limbs each, and a plain part. Measuring the variances takes as much as a few clusters do.
  constexpr double bytes_per_sum = 40;
  constexpr Index clusters_for_variances = 6;
  Budget& budget = data.context().budget(host);
  const Index features = feature_count(options.features.categories, data.raw_width());
  // Sparse rows have sparse candidates, and their passes ask for the sums of only the columns that they use.
  if (data.is_sparse()) return budget.reserve(32 * features * options.clusters, "the centres");
  const Index tile = CentreSearch::tile_bytes(features);
  const double held = driver_bytes(options, features);
  const auto sums = static_cast<double>(std::max<Index>(options.clusters, clusters_for_variances) * (features + 1));
  const std::string_view purpose = "the centres and their sums";
  budget.require(held + bytes_per_sum * sums + static_cast<double>(tile <= tile_allowance(budget) ? tile : 0), purpose);
  return budget.reserve(static_cast<Index>(held), purpose);
}

void check(const Model& model) {
  check_metric(model.metric);
  const Index features = feature_count(model.features.categories, model.columns);
  if (model.centres.empty() || features < 1 || std::ssize(model.centres) % features != 0) {
    throw InputError("The model's centres do not fit its number of columns.");
  }
  check_range(model.centres, "The model's centres");
}

double shift_tolerance(Dataset& data, const ValueRange& value_range, double tolerance) {
  if (tolerance == 0) return 0;
  data.context().begin_stage("Measuring", 1);
  double variances = 0;
  for (const Moments& moments : column_moments(data, value_range, false)) variances += moments.variance;
  const double mean_variance = variances / static_cast<double>(data.width());
  return mean_variance > 0 ? tolerance * mean_variance : 0;
}

/// Returns centres in the form that the passes over these rows take.
Centres centres_for(const Dataset& data, Points centres) {
  return data.is_sparse() ? Centres(SparseRows::of(centres)) : Centres(std::move(centres));
}

Centres first_centres(Dataset& data, const ValueRange& value_range, const Options& options, const LloydParams& params,
                      int restart) {
  Points centres{data.width(), huge_page_copy(options.start)};
  if (options.start.empty()) {
    const auto seed = options.seeding == Seeding::random ? seed_randomly : seed_plus_plus;
    centres = seed(data, value_range, options.clusters, RandomStream{options.seed}.branch(restart));
  } else {
    const Encoding scaling{data.encoding().mean, data.encoding().scale, data.encoding().unit_length};
    const Matrix given = row_major(options.start.data(), options.clusters, data.width());
    if (!scaling.is_identity()) encode_rows(given, scaling, centres.values.data());
  }
  for (Index cluster = 0; cluster < centres.count(); ++cluster) params.finish_centre(centres[cluster]);
  check_range(centres.values, "The starting centres");
  return centres_for(data, std::move(centres));
}

/// Sets the fit's inertia and sizes.
void measure(Dataset& data, const Assignment& assignment, Sink* labels, Fit& fit) {
  data.context().begin_stage("Labelling", 1);
  const LabelPass pass{assignment, labels != nullptr ? LabelPass::Output::labels : LabelPass::Output::none, true};
  Reduction result = labels != nullptr ? data.map(pass, *labels) : data.fold(pass);
  auto& sums = result.get<SumGroup>().totals();
  ExactVector total(1);
  fit.cluster_inertia.clear();
  for (Index cluster = 0; cluster < sums.keys(); ++cluster) {
    fit.cluster_inertia.push_back(sums[cluster].rounded(0).value);
    total.take_from(sums[cluster]);
  }
  fit.inertia = total.rounded(0).value;
  fit.cluster_sizes = result.get<Counts>(1).results().to_vector();
}

Assignment prepare(Dataset& data, const Model& model) {
  require_columns(data, model.columns);
  check(model);
  const ValueRange value_range = apply_features(data, model.columns, model.features, model.metric == Metric::cosine);
  data.context().begin_stage("Labelling", 1);
  return {centres_for(data, {data.width(), model.centres}), value_range};
}

/// An unknown category counts as an indicator of its own, which is 0 in every centre.
Assignment prepare_to_score(Dataset& data, const Model& model) {
  require_columns(data, model.columns);
  check(model);
  const ValueRange value_range =
      apply_features_with_unseen(data, model.columns, model.features, model.metric == Metric::cosine);
  data.context().begin_stage("Scoring", 1);
  const Index features = feature_count(model.features.categories, model.columns);
  Points centres{data.width(), std::vector<double>(cluster_count(model) * data.width())};
  for (Index cluster = 0; cluster < centres.count(); ++cluster) {
    std::copy_n(&model.centres[cluster * features], features, &centres.values[cluster * data.width()]);
  }
  return {centres_for(data, std::move(centres)), value_range};
}

}  // namespace

Workload workload_of(const Options& options) {
  constexpr int usual_iterations = 30;
  return {Index{std::min(options.max_iterations, usual_iterations) + 2} * options.restarts,
          Index{options.clusters} + 8};
}

Workload workload_of(const Model& model) {
  return {1, cluster_count(model) + 8};
}

double driver_bytes(const Options& options, Index columns) {
  // An iteration holds the last, the current and the next centres, and the filters' tables.
  constexpr Index copies_in_an_iteration = 4;
  const bool draws_candidates = options.start.empty() && options.seeding != Seeding::random;
  const Index seeding_rows = draws_candidates ? rows_held_by_plus_plus(options.clusters) : 0;
  const Index best_rows = options.restarts > 1 ? options.clusters : 0;
  const Index rows = std::max(seeding_rows, copies_in_an_iteration * options.clusters) + best_rows;
  return static_cast<double>(rows) * static_cast<double>(columns) * sizeof(double);
}

Fit fit(Dataset& data, const Options& options, Sink* labels) {
  check(options, data);
  const Reservation held = reserve_memory(data, options);
  const bool cosine = options.metric == Metric::cosine;
  const auto [features, value_range, rows] = learn_features(data, options.features, cosine);
  check_enough_rows(options, rows);  // A stream has been counted by now, and rows have been dropped.
  const LloydParams params{options.max_iterations, shift_tolerance(data, value_range, options.tolerance),
                           data.precision(), cosine};
  const int restarts = options.start.empty() ? options.restarts : 1;

  Fit best;
  for (int restart = 0; restart < restarts; ++restart) {
    Assignment assignment{first_centres(data, value_range, options, params, restart), value_range};
    Fit run;
    run.precision = params.precision;
    data.context().begin_stage("Clustering", options.max_iterations);
    run.shifts = run_lloyd(data, assignment, params);
    run.iterations = static_cast<int>(run.shifts.size());
    measure(data, assignment, restarts == 1 ? labels : nullptr, run);
    run.model = {data.raw_width(), options.metric, features, std::move(assignment.centres).take().values};
    if (restart == 0 || run.inertia < best.inertia) best = std::move(run);
  }
  if (restarts > 1 && labels != nullptr) {
    data.map(LabelPass{{centres_for(data, {data.width(), best.model.centres}), value_range}, LabelPass::Output::labels},
             *labels);
  }
  return best;
}

Points find_centres(Dataset& data, const ValueRange& value_range, const Options& options) {
  const double tolerance = options.max_iterations > 0 ? shift_tolerance(data, value_range, options.tolerance) : 0;
  const LloydParams params{options.max_iterations, tolerance, data.precision()};
  Assignment assignment{first_centres(data, value_range, options, params, 0), value_range};
  data.context().begin_stage("Clustering", options.max_iterations);
  run_lloyd(data, assignment, params);
  return std::move(assignment.centres).take();
}

Index cluster_count(const Model& model) {
  return std::ssize(model.centres) / std::max<Index>(feature_count(model.features.categories, model.columns), 1);
}

void predict(Dataset& data, const Model& model, Sink& labels) {
  data.map(LabelPass{prepare(data, model), LabelPass::Output::labels}, labels);
}

void score_rows(Dataset& data, const Model& model, Sink& scores) {
  data.map(LabelPass{prepare_to_score(data, model), LabelPass::Output::scores}, scores);
}

void transform(Dataset& data, const Model& model, Sink& distances) {
  data.map(TransformPass{prepare(data, model), data.precision()}, distances);
}

double inertia(Dataset& data, const Model& model) {
  Fit totals;
  measure(data, prepare_to_score(data, model), nullptr, totals);
  return totals.inertia;
}

}  // namespace orefold::kmeans
