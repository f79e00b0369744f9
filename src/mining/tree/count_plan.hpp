#pragma once

#include "mining/tree/levels.hpp"

namespace orefold::tree {

/// Some of a node's values in one column, which are yet to be counted.
struct Range {
  Index owner;  ///< The node's position in its level.
  std::int32_t column;
  Reach reach;
  Index rows;
  Index depth;
  bool goes_by_keys = false;
  double bound = 0;
  Totals before{};  ///< These two are as in Stretches, or empty for a whole column.
  Totals missing{};

  bool is_whole_column() const { return before.empty(); }
};

/// Fills one pass with as many ranges as the memory limit allows, and chooses how their cells are shared.
class CountPlan {
 public:
  /// The cells are divided among so many ranges, if they all fit.
  CountPlan(const Dataset& data, const Reading& reading, Strategy strategy, Index waiting);

  /// False if the pass is full.
  bool take(const Range& range);

  CountPass finish(Node& root, std::span<const Frontier> nodes);

  /// After `finish`, in the order of its rulers.
  const std::vector<Range>& ranges() const { return ranges_; }

 private:
  Ruler ruler_for(const Range& range) const;
  bool wants_copies(const Range& range, const Ruler& ruler) const;
  Index cell_bytes(Technique technique) const;

  CountPass pass_;
  Strategy strategy_;
  int threads_;
  Technique shared_;
  Index room_;
  Index even_cells_;
  std::vector<Range> ranges_;
};

}  // namespace orefold::tree
