#pragma once

// Finds a node's best split in its histogram. Gradients, Hessians and values are in the tree's quantised units.

#include "mining/ensemble/histograms.hpp"
#include "orefold/features.hpp"

namespace orefold::ensemble {

/// Holds the range to which monotonic constraints confine a node's value.
struct Bounds {
  double low = -HUGE_VAL;
  double high = HUGE_VAL;

  OREFOLD_SHARED double clamp(double value) const { return value < low ? low : value > high ? high : value; }
  bool confines() const { return low > -HUGE_VAL || high < HUGE_VAL; }

  /// Returns the bounds of the child on one side, where the left child must be the lower one if `sign` is 1.
  Bounds of_child(int sign, bool is_left, double left_value, double right_value) const {
    if (sign == 0) return *this;
    const double middle = clamp(left_value) / 2 + clamp(right_value) / 2;
    return is_left == (sign > 0) ? Bounds{low, middle} : Bounds{middle, high};
  }
};

/// Holds what every split of one tree must satisfy.
struct SplitRules {
  double l2 = 0;
  double least_hessian = 1;
  double least_rows = 1;
  double dispersion = 0;  ///< This is the gain that a split by chance is expected to have.
  std::span<const std::int32_t> categories{};
  std::span<const std::int8_t> monotonic{};

  int sign_of(Index column) const { return monotonic.empty() ? 0 : monotonic[column]; }

  /// Returns the Newton step for some rows.
  double value_of(const Sums& sums) const {
    return -static_cast<double>(sums.gradient) / std::max(static_cast<double>(sums.hessian) + l2, 1.0);
  }
};

struct Split {
  double gain = 0;
  std::int32_t column = -1;  ///< It is -1 if there is no split.
  BinSet left_bins{};
  Sums left{};

  /// Takes the other split if it gains more. The lower column wins a tie, so the order of the offers does not matter.
  void offer(const Split& other) {
    if (other.gain > gain || (other.gain == gain && other.column >= 0 && other.column < column)) *this = other;
  }
};

/// Holds what the search needs to know of a node.
struct SearchedNode {
  Sums sums{};
  Bounds bounds{};
  std::vector<std::uint8_t> candidates{};  ///< It flags the columns that may split the node, unless all may.
};

/// Returns the best split on the columns of one block, whose part of the node's histogram is `cells`.
Split best_split(InstructionSet set, const HistogramLayout& layout, const SplitRules& rules, const SearchedNode& node,
                 const Cells& cells, Index block);

/// Does the same for some tiles, whose part of the histogram is `cells`.
Split best_split(InstructionSet set, const HistogramLayout& layout, const SplitRules& rules, const SearchedNode& node,
                 const Cells& cells, Index first_tile, Index end_tile);

}  // namespace orefold::ensemble
