#pragma once

#include "mining/tree/levels.hpp"

namespace orefold::tree {

/// Describes a range of a node's values in one column, whose histogram is yet to be built.
struct PendingRange {
  Index owner;  ///< This is the node's position in its level.
  std::int32_t column;
  ValueInterval interval;
  Index rows;
  Index depth;
  bool goes_by_keys = false;
  double bound = 0;
  Totals before{};  ///< These two are as in StretchSums, or empty for a whole column.
  Totals missing{};
  Totals within{};  ///< These are the totals of the range's own rows, if it is part of a column of sparse rows.

  bool is_whole_column() const { return before.empty(); }
};

/// Fills one pass with as many ranges as the memory limit allows, and chooses how threads share their cells.
class HistogramPlan {
 public:
  /// The cells are divided among `waiting` ranges, if they all fit.
  HistogramPlan(const Dataset& data, const Quantiser& quantiser, Strategy strategy, Index waiting);

  /// Adds a range to the pass, or returns false if the pass is full.
  bool take(const PendingRange& range);

  HistogramPass finish(Node& root, std::span<const FrontierNode> nodes);

  /// Returns the ranges taken. After `finish`, they are in the order of the pass's histograms.
  const std::vector<PendingRange>& ranges() const { return ranges_; }

 private:
  HistogramLayout histogram_for(const PendingRange& range) const;
  bool wants_copies(const PendingRange& range, const HistogramLayout& histogram) const;
  Index cell_bytes(Technique technique) const;

  HistogramPass pass_;
  Strategy strategy_;
  bool is_sparse_;
  int threads_;
  Technique shared_;
  Index room_;
  Index even_cells_;
  std::vector<PendingRange> ranges_;
};

}  // namespace orefold::tree
