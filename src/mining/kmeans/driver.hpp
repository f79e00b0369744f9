#pragma once

// This driver runs k-means over any dataset. orefold/kmeans.hpp is its public form.

#include "engine/statistics/features.hpp"
#include "orefold/kmeans.hpp"

namespace orefold::kmeans {

inline constexpr Index max_clusters = Index{1} << 24;

Workload workload_of(const Options& options);
Workload workload_of(const Model& model);

/// Returns the bytes of the centres and seeds that a fit holds outside its passes. `fit` reserves them, and a caller of
/// `find_centres` should.
double driver_bytes(const Options& options, Index columns);

/// `labels`, if given, receives each row's Label.
Fit fit(Dataset& data, const Options& options, Sink* labels);

/// Returns the centres alone, for rows that are encoded already. With no iterations, they are the seeds.
Points find_centres(Dataset& data, const ValueRange& value_range, const Options& options);

Index cluster_count(const Model& model);

void predict(Dataset& data, const Model& model, Sink& labels);

/// Gives a double for each row: its squared distance to the nearest centre, negated.
void score_rows(Dataset& data, const Model& model, Sink& scores);

/// Gives each row's distance to every centre, as `data.precision()`.
void transform(Dataset& data, const Model& model, Sink& distances);

double inertia(Dataset& data, const Model& model);

}  // namespace orefold::kmeans
