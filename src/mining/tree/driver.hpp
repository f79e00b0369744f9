#pragma once

#include "mining/tree/hybrid.hpp"

namespace orefold::tree {

inline constexpr Index max_classes = Index{1} << 16;
inline constexpr Index max_bins = Index{1} << 16;

inline constexpr Workload fit_workload{20, 4};

/// Throws an InputError unless the options suit each other and the data.
void check_options(const Options& options, const Dataset& data);

/// Fits a tree. For classes, `data` must have labels below `options.classes`, or such a target for each of several
/// outputs, no two of which share a class. The other criteria take any number of targets.
Model grow(Dataset& data, const Options& options, const Tuning& tuning = {});

/// Lists each alpha at which pruning takes a step, from 0 up, and the leaves' total impurity from then on.
struct PruningPath {
  std::vector<double> alphas;
  std::vector<double> impurities;
};

PruningPath pruning_path(Dataset& data, const Options& options);

}  // namespace orefold::tree
