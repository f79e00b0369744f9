#pragma once

// This is RF-hybrid (Gehrke, Ramakrishnan and Ganti, 1998). Passes split the nodes that are too large for memory, and
// the others are gathered and finished in memory.

#include "mining/tree/levels.hpp"

namespace orefold::tree {

/// Holds switches for tests and benchmarks. They never change the tree.
struct Tuning {
  Strategy strategy = Strategy::mixed;
  Index most_gathered_rows = Options::unlimited;
};

/// Grows the whole subtrees of gathered nodes.
class SubtreeGrower {
 public:
  virtual ~SubtreeGrower() = default;

  /// Returns a pass that gathers rows in the form that `grow` takes. Its nodes are left to the caller.
  virtual NodeRowsPass pass() const = 0;

  virtual Place place() const = 0;

  /// A node with at most `least_rows` must be gathered, and one with more than `most_rows` cannot be.
  virtual Index least_rows() const = 0;
  virtual Index most_rows() const = 0;

  /// Returns the memory that it needs besides the rows, on whichever rank needs most.
  virtual Index working_bytes(Index largest_rows, Index all_rows) const = 0;

  virtual void grow(GrowingTree& tree, std::span<Node* const> nodes, NodeRowsGroup& gathered) = 0;
};

/// Returns a tree with only its root, or null if no row has any weight. `columns` draws from the root's stream.
std::unique_ptr<GrowingTree> start_tree(Dataset& data, const Quantiser& quantiser, const Options& options,
                                        const ColumnSampler& columns, RandomStream random);

void grow_hybrid(Dataset& data, const Quantiser& quantiser, GrowingTree& tree, SubtreeGrower& grower,
                 const Tuning& tuning);

}  // namespace orefold::tree
