#pragma once

// Describes how an algorithm that needs numbers gets them from columns with categories, missing values or unlike
// scales.

#include <cstdint>
#include <vector>

namespace orefold {

/// Each column's number of categories, or 0 if it holds numbers. The list is empty if all do. A categorical column
/// holds codes from 0; NaN is missing there too, and any other value is an unknown category.
using Categories = std::vector<std::int32_t>;

/// The policy for a missing value (NaN).
enum class OnMissing : std::uint8_t {
  error,
  drop,  ///< The row takes no part. Its label is -1, and its other results are NaN.
  mean,  ///< It becomes the column's weighted mean in the training rows.
};

/// The options for turning columns into features.
struct FeatureOptions {
  /// Each categorical column becomes, in its place, a feature of 0 or 1 for each category.
  Categories categories{};
  OnMissing on_missing = OnMissing::error;
  bool standardize = false;  ///< Gives each column of numbers mean 0 and variance 1. A constant one gets scale 1.
};

/// The encoding that a fit has learnt from those options. The lists of numbers have an entry for each feature, or none.
struct Features {
  Categories categories{};
  OnMissing on_missing = OnMissing::error;
  std::vector<double> fill{};
  std::vector<double> mean{};
  std::vector<double> scale{};
};

}  // namespace orefold
