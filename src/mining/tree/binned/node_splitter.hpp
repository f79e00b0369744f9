#pragma once

#include "core/host_array.hpp"
#include "mining/tree/binned/node_search.hpp"
#include "mining/tree/entries/entry_search.hpp"

namespace orefold::tree {

/// Lists the rows that a tree has drawn. Each node has a stretch of the list, which its split reorders in place.
class Sample {
 public:
  /// It needs this much memory for each row that it draws from.
  static constexpr Index row_bytes = 2 * sizeof(SampledRow) + sizeof(Weight);

  Sample(Budget& budget, const Quantiser& quantiser, const BinnedRowsView& data);
  Sample(Budget& budget, const Quantiser& quantiser, const EntryRows& entries)
      : Sample(budget, quantiser, entries.view()) {
    entries_ = &entries;
  }

  bool has_entries() const { return entries_ != nullptr; }

  /// Draws the rows, and returns their sums.
  RootSums draw(const Bootstrap& bootstrap);

  /// Takes every row once, on all threads, for nodes that have so many rows each. Every row must have weight, into
  /// which the pass has put any bootstrap's draws.
  void take_all(Context& context, std::span<const Index> node_rows);

 private:
  friend class NodeSplitter;

  /// Returns the moments of a stretch's targets, and puts its rows on their scale.
  TargetMoments measure(Index first, Index count) const;

  DrawnRows drawn(Index first, Index count) const;

  const Quantiser& quantiser_;
  BinnedRowsView data_;
  const EntryRows* entries_ = nullptr;
  HostArray<SampledRow> rows_;
  HostArray<SampledRow> spare_;
  HostArray<Weight> uppers_;  // They are as in DrawnRows.
};

/// Locates the rows of a node.
struct PlacedNode {
  Node* node;
  const Sample* sample;
  Index first;
};

/// Splits nodes on one thread. Other threads may split other nodes of the same tree.
class NodeSplitter {
 public:
  NodeSplitter(Context& context, const Quantiser& quantiser, bool keeps_raw_values, int worker);

  /// Searches one of so many parts of the columns that a node has drawn.
  void search(const GrowingTree& tree, const PlacedNode& placed, BestSplit& best_split, Index part = 0,
              Index parts = 1);

  /// Searches all the columns that a node has drawn, while all the threads count its rows. The caller must not be one
  /// of their tasks.
  void search_shared(const GrowingTree& tree, const PlacedNode& placed, BestSplit& best_split);

  /// Splits a node that has been searched, and appends those of its children that may split. With `is_shared`,
  /// all the threads move its rows, so the caller must not be one of their tasks.
  void split(GrowingTree& tree, const PlacedNode& placed, BestSplit& best_split, std::vector<PlacedNode>& children,
             bool is_shared = false);

  /// Grows a node's whole subtree. It goes depth first, so a small node's rows stay in the cache until it is done.
  void grow(GrowingTree& tree, const PlacedNode& root);

 private:
  void partition(const PlacedNode& placed, const SplitCondition& condition, bool is_shared);

  Context& context_;
  int worker_;
  NodeSearch search_;
  EntrySearch entry_search_;
};

}  // namespace orefold::tree
