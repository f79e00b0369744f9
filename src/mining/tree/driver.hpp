#pragma once

#include <optional>

#include "mining/tree/levels.hpp"

namespace orefold::tree {

inline constexpr Index max_classes = Index{1} << 16;
inline constexpr Index max_bins = Index{1} << 16;

inline constexpr Workload fit_workload{20, 4};
inline constexpr Workload answer_workload{1, 4};

/// Switches for tests and benchmarks. They never change the tree.
struct Tuning {
  Strategy strategy = Strategy::mixed;
  Index most_gathered_rows = Options::unlimited;
};

/// `data` has labels below `options.classes`.
Model grow(Dataset& data, const Options& options, const Tuning& tuning = {});

/// Each alpha at which pruning takes a step, from 0 up, and the leaves' total impurity from then on.
struct PruningPath {
  std::vector<double> alphas;
  std::vector<double> impurities;
};

PruningPath pruning_path(Dataset& data, const Options& options);

enum class Answer : std::uint8_t {
  leaf,           ///< An int32.
  label,          ///< The same.
  probabilities,  ///< A double for each class.
};

/// A model that is ready to give one kind of answer. Making it takes time in proportion to the tree, and using it not.
class Predictor {
 public:
  Predictor(const Model& model, Answer answer);

  /// The doubles in a row's answer, or nothing if that is one int32.
  std::optional<Index> width() const { return width_; }

  void answer_rows(Dataset& data, Sink& sink) const;

 private:
  Index columns_;
  std::optional<Index> width_;
  Pass pass_;
};

}  // namespace orefold::tree
