#pragma once

// Features have one number for each category, as other estimators have them. These functions leave a dataset's
// categories as codes instead, and its columns unscaled. A LinearMap then does the rest.

#include "engine/statistics/features.hpp"
#include "mining/linear/linear_map.hpp"
#include "orefold/linear.hpp"

namespace orefold::linear {

/// Learns what `learn_features` would, and only fills the dataset's gaps or drops its rows that have some.
LearntFeatures learn_coded_features(Dataset& data, const FeatureOptions& options);

void apply_coded_features(Dataset& data, const Model& model);

/// Returns the map that gives a model's scores from coded rows.
LinearMap map_of(const Model& model);

/// Gives the term of each missing category the mean of the other categories' coefficients, by the features' `fill`.
void fill_missing_terms(LinearMap& map, const Features& features);

/// Gives each category's term its share of what a gradient has for the missing one.
void share_missing_terms(const LinearMap& map, const Features& features, std::span<double> gradient);

}  // namespace orefold::linear
