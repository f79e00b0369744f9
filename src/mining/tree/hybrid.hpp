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

/// Gathers nodes, and grows their whole subtrees.
class SubtreeGrower {
 public:
  virtual ~SubtreeGrower() = default;

  /// A node with at most `least_rows` must be gathered, and one with more than `most_rows` cannot be.
  virtual Index least_rows() const = 0;
  virtual Index most_rows() const = 0;

  /// Counts the nodes' entries, if its memory depends on those.
  virtual void measure(GrowingTree& /*tree*/, std::span<FrontierNode> /*nodes*/) {}

  /// Returns the memory that it needs for some nodes, on whichever rank needs most.
  virtual Index bytes(Index largest_rows, Index rows, Index entries) const = 0;

  /// The largest node comes first, and `entries` counts those of them all.
  virtual void finish(GrowingTree& tree, std::span<Node* const> nodes, Index entries) = 0;
};

/// Grows subtrees from copies of dense rows.
class DenseGrower : public SubtreeGrower {
 public:
  Index bytes(Index largest_rows, Index rows, Index entries) const final;
  void finish(GrowingTree& tree, std::span<Node* const> nodes, Index entries) final;

  virtual Place place() const = 0;

 protected:
  /// `is_by_rows` is that of the NodeRowsShape which `grow` takes.
  DenseGrower(Dataset& data, const Quantiser& quantiser, bool is_by_rows)
      : data_(data), quantiser_(quantiser), is_by_rows_(is_by_rows) {}

  Dataset& data() const { return data_; }
  const Quantiser& quantiser() const { return quantiser_; }

 private:
  /// Returns the memory that it needs besides the rows.
  virtual Index working_bytes(Index largest_rows, Index all_rows) const = 0;

  virtual void grow(GrowingTree& tree, std::span<Node* const> nodes, NodeRowsGroup& gathered) = 0;

  Dataset& data_;
  const Quantiser& quantiser_;
  bool is_by_rows_;
};

/// Returns a tree with only its root, or null if no row has any weight. `columns` draws from the root's stream.
std::unique_ptr<GrowingTree> start_tree(Dataset& data, const Quantiser& quantiser, const Options& options,
                                        const ColumnSampler& columns, RandomStream random);

void grow_hybrid(Dataset& data, const Quantiser& quantiser, GrowingTree& tree, SubtreeGrower& grower,
                 const Tuning& tuning);

}  // namespace orefold::tree
