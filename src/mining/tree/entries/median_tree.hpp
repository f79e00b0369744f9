#pragma once

#include "mining/tree/entries/node_summary.hpp"

namespace orefold::tree {

/// Divides a node's rows into those that have been moved and the rest, and gives each side's weighted median and
/// absolute error in one output. It is a Fenwick tree over the distinct targets, so each call takes logarithmic time.
class MedianTree {
 public:
  enum class Side : std::uint8_t { moved, rest };

  /// Starts with no row moved. `factor` is that of the scale of the rows' `uppers`.
  void reset(const DrawnRows& rows, Index output, double factor);

  /// Moves a row, or with a sign of -1 moves it back.
  void move(Index position, Weight sign) { add(moved_, position, sign); }

  /// These need a side that has rows. The cost is on the scale of the `uppers`.
  double median(Side side) const;
  double cost(Side side) const;

 private:
  struct Sums {
    Weight weight = 0;
    Weight upper = 0;
  };

  void add(std::vector<Sums>& cells, Index position, Weight sign) const;
  Sums cell(Side side, Index number) const;

  /// Returns the rank of the lowest target up to which a side has more than this weight, and the sums below it.
  std::pair<Index, Sums> first_above(Side side, Weight weight) const;

  DrawnRows rows_{};
  Index output_ = 0;
  TargetScale scale_{};
  std::vector<double> targets_;
  std::vector<std::uint32_t> ranks_;  // It has each row's position in `targets_`.
  // Cell 0 has the totals, and the tree begins at 1.
  std::vector<Sums> all_;
  std::vector<Sums> moved_;
};

}  // namespace orefold::tree
