#pragma once

// This is RF-read (Gehrke, Ramakrishnan and Ganti, 1998). It finds the splits of a level's nodes by passes over rows
// that stay where they are.

#include "mining/tree/model.hpp"
#include "mining/tree/passes.hpp"

namespace orefold::tree {

/// Chooses which histograms get a copy for each thread, as in Jin and Agrawal (2002). The threads share the rest.
enum class Strategy : std::uint8_t {
  mixed,       ///< It copies what the next two do, and whatever else the planner finds worth copying.
  horizontal,  ///< It copies the histograms of columns with few values.
  vertical,    ///< It copies the histograms of the top levels.
  pure,        ///< All follow the configured technique, as they do whenever that is not automatic.
};

/// Bounds a node's values in one column.
struct ValueInterval {
  double low = -__DBL_MAX__;
  double high = __DBL_MAX__;
  /// There are at most this many distinct values. INT32_MAX means that the number is unknown.
  Index values = INT32_MAX;
};

/// Holds a node that waits to be split, and the bounds of its values in each column.
struct FrontierNode {
  Node* node;
  std::vector<ValueInterval> columns;  ///< It is empty if nothing is known about the values.
  Index entries = 0;                   ///< It is counted only for sparse rows.
};

Totals count_classes(Dataset& data, const Quantiser& quantiser);

/// Returns the moments of some leaves of a flat tree. `slots` has each flat node's position among those, or -1.
std::vector<TargetMoments> measure_targets(Dataset& data, const Quantiser& quantiser, FlatTree flat_tree,
                                           const std::vector<Index>& slots);

/// Splits the nodes. It returns those of their children that may split, and the nodes that need another draw.
std::vector<FrontierNode> split_by_passes(Dataset& data, const Quantiser& quantiser, GrowingTree& tree,
                                          Strategy strategy, std::vector<FrontierNode> nodes);

}  // namespace orefold::tree
