#pragma once

// A regression tree is searched as a tree of two classes. Each node places a row's target between its own lowest and
// highest, as a share from 0 to 1, and that share of the row's weight counts for the upper class. The Gini cost of
// those weights is twice the squared error plus a constant, so both have the same best split. Since every node has its
// own range, an outlier costs no precision once it has been split off.

#include "core/ordered_key.hpp"
#include "mining/tree/costs.hpp"

namespace orefold::tree {

/// Holds the lowest and the highest target of a node's rows.
struct TargetRange {
  double low = HUGE_VAL;
  double high = -HUGE_VAL;

  OREFOLD_SHARED void include(double target) {
    low = target < low ? target : low;
    high = target > high ? target : high;
  }
};

/// Places targets within a range.
struct TargetScale {
  double low = 0;
  double factor = 0;

  OREFOLD_SHARED static TargetScale of(const TargetRange& range) {
    return {range.low, range.high - range.low > 0x1p-1000 ? 1 / (range.high - range.low) : 0};
  }

  OREFOLD_SHARED double share(double target) const { return (target - low) * factor; }

  OREFOLD_SHARED static Weight part_of(Weight weight, double share) {
    // NOLINTNEXTLINE(bugprone-incorrect-roundings): The product is never negative, and `llround` is a slow call.
    const auto part = static_cast<Weight>(share * static_cast<double>(weight) + 0.5);
    return part < weight ? part : weight;
  }

  /// Returns the part of a row's weight that counts for the upper class.
  OREFOLD_SHARED Weight upper(double target, Weight weight) const { return part_of(weight, share(target)); }
};

/// Holds the sums over a node's rows, on the scale of its range.
struct TargetSums {
  static constexpr Index count = 4;

  Weight weight = 0;
  Weight upper = 0;
  Weight squares = 0;  ///< This is the weighted sum of the squared shares.
  Index rows = 0;

  OREFOLD_SHARED void add(const TargetScale& scale, double target, Weight own) {
    const double share = scale.share(target);
    weight += own;
    upper += TargetScale::part_of(own, share);
    squares += TargetScale::part_of(own, share * share);
    ++rows;
  }
};

/// Describes the targets of a node's rows.
struct TargetMoments {
  TargetRange range{};
  TargetSums sums{};

  double mean() const {
    const double width = range.high - range.low;
    const auto lower = static_cast<double>(sums.weight - sums.upper);
    const auto upper = static_cast<double>(sums.upper);
    // Going from the nearer end keeps the digits of a mean that lies far from an outlier.
    return upper <= lower ? range.low + width * (upper / (lower + upper))
                          : range.high - width * (lower / (lower + upper));
  }

  /// These return the shares' sum of squares about their mean, and the one that shares of only 0 and 1 would have.
  double squares() const { return std::max(most_squares() - static_cast<double>(sums.upper - sums.squares), 0.0); }
  double most_squares() const {
    return static_cast<double>(sums.weight - sums.upper) * static_cast<double>(sums.upper) /
           static_cast<double>(sums.weight);
  }

  double squared_error() const { return squares() * (range.high - range.low) * (range.high - range.low); }

  /// `for_rows(visit)` calls `visit(target, weight)` for each row. It runs twice.
  template <class ForRows>
  static TargetMoments of(const ForRows& for_rows) {
    TargetRange range;
    for_rows([&](double target, Weight /*weight*/) { range.include(target); });
    TargetSums sums;
    for_rows(
        [&sums, scale = TargetScale::of(range)](double target, Weight weight) { sums.add(scale, target, weight); });
    // Adding zero turns a negative zero into the one that an ordered key gives back.
    return {{range.low + 0.0, range.high + 0.0}, sums};
  }
};

/// Adds the moments of some rows to those of a slot, through the `add` and `raise` of row_totals.hpp.
template <class Out>
OREFOLD_SHARED void add_moments(Out& totals, Index slot, const TargetMoments& own) {
  totals.raise(2 * slot, -key_of(own.range.low));
  totals.raise(2 * slot + 1, key_of(own.range.high));
  totals.add(TargetSums::count * slot, own.sums.weight);
  totals.add(TargetSums::count * slot + 1, own.sums.upper);
  totals.add(TargetSums::count * slot + 2, own.sums.squares);
  totals.add(TargetSums::count * slot + 3, own.sums.rows);
}

/// Returns the moments of some slots. `run(scales)` totals them by `add_moments`, for `sum` and `maximum` to read. The
/// first run finds the ranges, and so the scales for the sums of the second.
template <class Run, class Sum, class Maximum>
std::vector<TargetMoments> moments_in_two_runs(Index slots, const Run& run, const Sum& sum, const Maximum& maximum) {
  std::vector<TargetMoments> found(slots);
  std::vector<TargetScale> scales(slots);
  run(scales);
  for (Index slot = 0; slot < slots; ++slot) {
    found[slot].range = {value_of(-maximum(2 * slot)), value_of(maximum(2 * slot + 1))};
    scales[slot] = TargetScale::of(found[slot].range);
  }
  run(scales);
  for (Index slot = 0, first = 0; slot < slots; ++slot, first += TargetSums::count)
    found[slot].sums = {sum(first), sum(first + 1), sum(first + 2), sum(first + 3)};
  return found;
}

}  // namespace orefold::tree
