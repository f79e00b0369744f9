#pragma once

// This header fits and applies gradient-boosted trees. A NaN is a missing value.

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "orefold/data.hpp"
#include "orefold/features.hpp"

namespace orefold::ensemble {

/// A classifier has `log_loss`, and a regressor any of the others.
enum class Loss : std::uint8_t { log_loss, squared_error, absolute_error, quantile, poisson, gamma };

/// Holds the options of a fit. Those that scikit-learn also has mean the same here.
struct Options {
  static constexpr std::int64_t unlimited = INT64_MAX;

  Loss loss = Loss::log_loss;
  int classes = 2;
  std::vector<double> quantiles{};  ///< They ascend, and each gets an output of its own.
  Categories categories{};

  std::int64_t max_iter = 100;
  double learning_rate = 0.1;
  std::int64_t max_leaf_nodes = 31;
  std::int64_t max_depth = unlimited;
  std::int64_t min_samples_leaf = 20;
  double l2_regularization = 0;
  std::int64_t max_bins = 255;
  double max_features = 1;  ///< This share of the columns is drawn for each split.
  double subsample = 1;     ///< This share of the rows is drawn for each round.

  std::vector<double> class_weights{};       ///< It is empty, or has a weight for each class.
  std::vector<std::int8_t> monotonic{};      ///< It is empty, or has 1, 0 or -1 for each column.
  std::vector<std::uint8_t> interactions{};  ///< [set][column] flags the columns that may share a branch.

  std::optional<bool> early_stopping{};  ///< By default, a fit of more than 10,000 rows stops early.
  double validation_fraction = 0.1;      ///< With 0, early stopping goes by the training loss.
  std::int64_t n_iter_no_change = 10;
  double tol = 1e-7;
  std::uint64_t seed = 0;
};

/// Holds fitted trees as parallel arrays. A row's margin for an output is its baseline plus the values of the row's
/// leaves, and tree t belongs to output t % outputs. Two classes have one output, and more have one each.
struct Model {
  Loss loss = Loss::log_loss;
  std::vector<double> baseline{};  ///< It has an entry for each output.
  Categories categories{};         ///< It has an entry for each column.

  /// Column c has the edges from edge_starts[c] on. A value's bin is the number of edges below it, and the bin of the
  /// missing values follows the last.
  std::vector<double> edges{};
  std::vector<std::int64_t> edge_starts{};
  std::vector<std::uint16_t> category_bins{};  ///< It has each category's bin, column after column.

  std::vector<std::int64_t> tree_starts{0};  ///< It has each tree's root, and then the number of nodes.
  std::vector<std::int32_t> columns{};       ///< It is -1 for a leaf.
  std::vector<std::int32_t> left{};          ///< It counts from the root. The right child follows the left one.
  /// Each node has four words, whose bit b is set if bin b goes left. In a column of numbers, those are all the bins up
  /// to some edge, and perhaps that of the missing values.
  std::vector<std::uint64_t> left_bins{};
  std::vector<double> values{};
  std::vector<std::int64_t> rows{};
  std::vector<double> gains{};  ///< It has twice the fall in the loss that each split was expected to bring.

  /// With early stopping, these have the mean loss before each round and after the last.
  std::vector<double> training_losses{};
  std::vector<double> validation_losses{};
};

/// Fits a classifier. `labels` has each row's class, from 0, in host memory.
Model fit(Data& data, std::span<const std::int32_t> labels, const Options& options = {});

/// Fits a regressor.
Model fit(Data& data, std::span<const double> targets, const Options& options);

/// Holds a model that is prepared for prediction. Any number of threads may use it at once.
class Predictor {
 public:
  /// Throws an InputError if the model is not valid.
  explicit Predictor(const Model& model);

  /// Returns the number of values in a row's prediction: one for each class or quantile, and otherwise one.
  std::int64_t width() const;

  /// Returns each row's probabilities or predicted values.
  std::vector<double> predict(Data& data) const;

  /// Writes the prediction for one row, on the calling thread, without allocating.
  void predict(std::span<const double> row, std::span<double> prediction) const;

  /// Returns exact SHAP values of the margins, as [row][column][output], where a last column is the base value.
  std::vector<double> shap_values(Data& data) const;

 private:
  struct Prepared;
  std::shared_ptr<const Prepared> prepared_;
};

}  // namespace orefold::ensemble
