#pragma once

// How an algorithm that needs numbers gets them from columns with categories, gaps or unlike scales.

#include <cstdint>
#include <vector>

namespace orefold {

/// For each column, its number of categories, or 0 if it holds numbers. Empty if all do. A categorical column holds
/// codes from 0; NaN is missing there too, and any other value is a category that is unknown.
using Categories = std::vector<std::int32_t>;

/// What becomes of a NaN.
enum class OnMissing : std::uint8_t {
  error,
  drop,  ///< The row takes no part. Its label is -1, and its other results are NaN.
  mean,  ///< It becomes the column's weighted mean in the training rows.
};

struct FeatureOptions {
  /// Each categorical column becomes, in its place, a feature of 0 or 1 for each category.
  Categories categories{};
  OnMissing on_missing = OnMissing::error;
  bool standardize = false;  ///< Gives each column of numbers mean 0 and variance 1. A constant one gets scale 1.
};

/// What a fit has learnt of those. The lists of numbers have an entry for each feature, or none.
struct Features {
  Categories categories{};
  OnMissing on_missing = OnMissing::error;
  std::vector<double> fill{};
  std::vector<double> mean{};
  std::vector<double> scale{};
};

}  // namespace orefold
