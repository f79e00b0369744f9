#pragma once

// Prepares a dataset for an algorithm that needs numbers. Learning and applying an encoding both check every value
// first.

#include "engine/statistics/validation.hpp"
#include "kernels/points.hpp"
#include "orefold/features.hpp"

namespace orefold {

inline constexpr Index max_categories = Index{1} << 24;

/// Throws an InputError unless the categories suit this many columns.
void check_categories(const Categories& categories, Index columns);

/// Returns the number of features, with one for each category. Throws an InputError if there are too many.
Index feature_count(const Categories& categories, Index columns);

/// An encoding that was learnt from a dataset, with the range of the encoded values.
struct LearntFeatures {
  Features features;
  ValueRange value_range;
  Index rows = 0;  ///< Counts the rows that are not dropped.
};

/// Learns the encoding from the rows, with their weights, and applies it. `unit_length` and `widens` are as in
/// Encoding.
LearntFeatures learn_features(Dataset& data, const FeatureOptions& options, bool unit_length, bool widens = false);

/// Applies an encoding that was learnt from rows of this many columns.
ValueRange apply_features(Dataset& data, Index columns, const Features& features, bool unit_length,
                          bool widens = false);

/// Applies an encoding for scoring. Each categorical column then adds a last feature, which is 1 for an unknown
/// category.
ValueRange apply_features_with_unseen(Dataset& data, Index columns, const Features& features, bool unit_length);

/// Returns the number of categorical columns, and so of those last features.
Index categorical_columns(const Categories& categories);

/// Throws an InputError unless the data has a model's number of columns.
void require_columns(const Dataset& data, Index columns);

/// These convert points from the units of the data to those that a fit works in, and back.
std::vector<double> standardized(const Features& features, std::vector<double> points);
std::vector<double> unstandardized(const Features& features, std::vector<double> points);

}  // namespace orefold
