#pragma once

// Gets a dataset ready for an algorithm that needs numbers. Learning and applying both check every value first.

#include "engine/survey.hpp"
#include "kernels/points.hpp"
#include "orefold/features.hpp"

namespace orefold {

inline constexpr Index max_categories = Index{1} << 24;

/// Throws an InputError unless the categories suit this many columns.
void check_categories(const Categories& categories, Index columns);

/// With one for each category. Throws an InputError if there are too many.
Index feature_count(const Categories& categories, Index columns);

struct LearntFeatures {
  Features features;
  Extent extent;
  Index rows = 0;  ///< Those that are not dropped.
};

/// Learns the encoding from the rows, with their weights, and applies it. The last two are as in Encoding.
LearntFeatures learn_features(Dataset& data, const FeatureOptions& options, bool unit_length, bool widens = false);

/// Applies an encoding that was learnt from rows of this many columns.
Extent apply_features(Dataset& data, Index columns, const Features& features, bool unit_length, bool widens = false);

/// Applies it for scoring. Each categorical column then adds a last feature, which is 1 for an unknown category.
Extent apply_features_with_unseen(Dataset& data, Index columns, const Features& features, bool unit_length);

/// Gives the number of those last features.
Index categorical_columns(const Categories& categories);

/// Throws an InputError unless the data has a model's number of columns.
void require_columns(const Dataset& data, Index columns);

/// From the units of the data to those that a fit works in, and back.
std::vector<double> standardized(const Features& features, std::vector<double> points);
std::vector<double> unstandardized(const Features& features, std::vector<double> points);

}  // namespace orefold
