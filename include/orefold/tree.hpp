#pragma once

// This header fits and applies decision trees. `labels` has each row's class, from 0, and `targets` its number, in
// host memory. A NaN is a missing value.

#include <cstdint>
#include <span>
#include <vector>

#include "orefold/data.hpp"
#include "orefold/features.hpp"

namespace orefold::tree {

/// The first two are for classes. A fit to targets takes `squared_error` in their place.
enum class Criterion : std::uint8_t { gini, entropy, squared_error, absolute_error, poisson };

/// A node tries every threshold of a column, or one that it draws.
enum class Splitter : std::uint8_t { best, random };

/// Holds the options of a fit. Those that scikit-learn also has mean the same here.
struct Options {
  static constexpr std::int64_t unlimited = INT64_MAX;

  int classes = 2;
  Categories categories{};
  Criterion criterion = Criterion::gini;
  std::int64_t max_depth = unlimited;
  std::int64_t min_samples_split = 2;
  std::int64_t min_samples_leaf = 1;
  double min_weight_fraction_leaf = 0;
  std::int64_t max_leaf_nodes = unlimited;
  double min_impurity_decrease = 0;
  double ccp_alpha = 0;
  std::vector<double> class_weights{};  ///< It is empty, or has a weight for each class.
  std::int64_t max_bins = 0;            ///< With 0, every threshold is considered.
  /// Each node draws this many columns. With 0, that is all, or in a forest for classes the root of their number.
  std::int64_t max_features = 0;
  std::uint64_t seed = 0;
  Splitter splitter = Splitter::best;
  std::vector<std::int8_t> monotonic{};  ///< It is empty, or has 1, 0 or -1 for each column.
};

/// Holds a fitted tree as parallel arrays. The nodes are in preorder, left child first, so the root is node 0.
struct Model {
  int classes = 0;        ///< It is 1 for a regression tree.
  Categories categories;  ///< It has an entry for every column.

  std::vector<std::int32_t> left;  ///< `left`, `right` and `columns` are -1 for a leaf.
  std::vector<std::int32_t> right;
  std::vector<std::int32_t> columns;
  std::vector<double> thresholds;  ///< A number goes left if it is at most this.
  std::vector<std::uint8_t> missing_goes_left;
  std::vector<std::uint8_t> saw_missing;  ///< It is 1 if a numeric split had training rows with a missing value.

  /// A category goes left if it is among the node's codes, which ascend. Any other value goes right.
  std::vector<std::int32_t> codes;
  std::vector<std::int64_t> code_starts;  ///< It has each node's offset in `codes`, and then the number of codes.

  std::vector<std::int64_t> rows;
  std::vector<double> weights;  ///< [node][class]
  std::vector<double> impurities;
  std::vector<double> means;  ///< In a regression tree, it has the values as [node][output]. Otherwise it is empty.

  int outputs = 1;  ///< If a tree of classes has several, `classes` counts those of them all.
};

Model fit(const Matrix& rows, std::span<const std::int32_t> labels, const Options& options, const Config& config = {},
          std::span<const double> weights = {});
Model fit(Data& data, std::span<const std::int32_t> labels, const Options& options);
Model fit(Data& data, std::span<const double> targets, const Options& options = {});

/// Returns the heaviest class in each row's leaf. The lowest class wins a tie.
std::vector<std::int32_t> predict(const Model& model, Data& data);

/// Returns the mean target in each row's leaf, or the share of each class as [row][class].
std::vector<double> predict_values(const Model& model, Data& data);

/// Returns exact SHAP values of those, as [row][column][output], where a last column is the base value. Two classes
/// have only the second one's share as an output.
std::vector<double> shap_values(const Model& model, Data& data);

/// Returns the node number of each row's leaf.
std::vector<std::int32_t> leaves(const Model& model, Data& data);

}  // namespace orefold::tree
