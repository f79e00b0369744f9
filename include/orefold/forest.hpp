#pragma once

// This header fits and applies random forests. A NaN is a missing value.

#include <memory>

#include "orefold/tree.hpp"

namespace orefold::forest {

/// Holds the options of a fit. Those that scikit-learn also has mean the same here.
struct Options {
  tree::Options tree{};  ///< Here, `max_bins` is at most 255, which 0 also stands for.
  std::int64_t n_estimators = 100;
  bool bootstrap = true;
  double max_samples = 1;         ///< A tree draws a row of average weight this many times on average. It is at most 8.
  bool balances_samples = false;  ///< If it is set, the classes that a tree has drawn are given equal weights.
};

/// Holds fitted trees, and how each drew its rows.
struct Model {
  std::vector<tree::Model> trees{};
  std::vector<std::uint64_t> sample_seeds{};
  std::vector<double> sample_rates{};  ///< Each is a tree's `max_samples`, or 0 if it took every row once.
};

/// Fits a classifier. `labels` has each row's class, from 0, in host memory.
Model fit(Data& data, std::span<const std::int32_t> labels, const Options& options = {});

/// Fits a regressor.
Model fit(Data& data, std::span<const double> targets, const Options& options = {});

/// Holds a model that is prepared for prediction. Any number of threads may use it at once.
class Predictor {
 public:
  /// Throws an InputError if the trees are not valid.
  explicit Predictor(const Model& model);

  /// Returns the number of values in a row's prediction: one for each class, and otherwise one.
  std::int64_t width() const;

  /// Returns each row's probabilities or predicted value.
  std::vector<double> predict(Data& data) const;

  /// Writes the prediction for one row, on the calling thread, without allocating.
  void predict(std::span<const double> row, std::span<double> prediction) const;

 private:
  struct Prepared;
  std::shared_ptr<const Prepared> prepared_;
};

/// Returns exact SHAP values, laid out as those of `tree::shap_values`.
std::vector<double> shap_values(const Model& model, Data& data);

}  // namespace orefold::forest
