#pragma once

#include <optional>

#include "mining/tree/levels.hpp"

namespace orefold::tree {

inline constexpr Index max_classes = Index{1} << 16;
inline constexpr Index max_bins = Index{1} << 16;

inline constexpr Workload fit_workload{20, 4};
inline constexpr Workload predict_workload{1, 4};

/// Holds switches for tests and benchmarks. They never change the tree.
struct Tuning {
  Strategy strategy = Strategy::mixed;
  Index most_gathered_rows = Options::unlimited;
};

/// Fits a tree. `data` must have labels below `options.classes`.
Model grow(Dataset& data, const Options& options, const Tuning& tuning = {});

/// Lists each alpha at which pruning takes a step, from 0 up, and the leaves' total impurity from then on.
struct PruningPath {
  std::vector<double> alphas;
  std::vector<double> impurities;
};

PruningPath pruning_path(Dataset& data, const Options& options);

/// Chooses what a Predictor writes for each row.
enum class PredictionKind : std::uint8_t {
  leaf,           ///< A row gets its leaf's number, as an int32.
  label,          ///< A row gets its class, as an int32.
  probabilities,  ///< A row gets a double for each class.
};

/// Holds a model that is prepared for one kind of prediction. Making it takes time in proportion to the tree's size,
/// but using it does not.
class Predictor {
 public:
  Predictor(const Model& model, PredictionKind prediction);

  /// Returns the number of doubles in a row's prediction, or nothing if that is one int32.
  std::optional<Index> width() const { return width_; }

  void predict(Dataset& data, Sink& sink) const;

 private:
  Index columns_;
  std::optional<Index> width_;
  Pass pass_;
};

}  // namespace orefold::tree
