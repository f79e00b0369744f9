#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <vector>

#include "engine/statistics/binning.hpp"
#include "mining/tree/column_sampler.hpp"
#include "mining/tree/split_evaluator.hpp"

namespace orefold::tree {

/// A node with more categories than this tries only some of their subsets, and the best one's gain is shrunk.
inline constexpr Index max_enumerated_categories = 12;

/// Adds the parameters that only the host needs, as it alone searches the subsets of categories.
struct HostSplitParams : SplitParams {
  std::vector<double> mean_weights{};  ///< Each is the mean weight of a row of one class.
  bool grows_pure_leaves = false;      ///< A tree without limits takes a split of no merit where it has no other.
  ColumnSampler columns{};
  Index outputs = 1;
};

/// Holds what the search for a split knows of a node.
struct SearchedNode {
  Totals totals;
  RandomStream random{};
  TargetRange targets{};
  bool ignores_bins =
      false;  ///< It is set in a forest for a large node that its bins cannot split, and for those below.
  /// In a regression tree, this is the targets' variance as a share of the most that their mean and range allow.
  double dispersion = 1;
};

/// Decides which rows of a node go to its left child.
struct SplitCondition {
  std::int32_t column = -1;
  bool missing_goes_left = false;
  double threshold = 0;
  std::vector<std::int32_t> codes{};  ///< In a categorical column, these categories go left.
  bool is_raw = false;  ///< If it is set, the threshold lies between values even though the column has bins.
};

/// Holds a possible split of a node, and its cost.
struct SplitCandidate {
  double cost;
  SplitCondition condition;
  Totals left{};  ///< It is in the evaluator's lanes. A search that can count the left side later may leave it empty.
  bool has_missing = false;  ///< Some of the node's rows lack a number in this column.
};

/// Holds the prefix sums of consecutive stretches of a node's rows, in the order of one column.
struct StretchSums {
  /// The shape is [count + 1][lane]. Row i sums the rows below stretch i, and the last row includes the last stretch.
  const Weight* sums;
  Index count;
  const Weight* missing;  ///< These are the totals of the node's rows that have no value.

  /// Returns the totals of the left side of the split before a stretch.
  Totals left_of(Index stretch, Index lanes, bool with_missing) const;
};

/// Keeps the best of the splits that are offered for one node. Of those that tie with the cheapest, the winner has the
/// first column in the node's order, then the lowest threshold, and then sends missing values right. Any threads may
/// make offers, in any order.
class BestSplit {
 public:
  BestSplit(const HostSplitParams& params, const SearchedNode& node)
      : params_(params),
        evaluator_(params, node.totals, TargetScale::of(node.targets)),
        order_(params.columns.order_of(node.random)),
        dispersion_(node.dispersion),
        zeros_(evaluator_.lanes()) {}

  const SplitEvaluator& evaluator() const { return evaluator_; }
  const Weight* zeros() const { return zeros_.data(); }

  /// Returns the highest cost that can still win.
  double ceiling() const { return lowest_.load(std::memory_order_relaxed) + evaluator_.tolerance(); }
  bool admits(double cost) const { return cost <= ceiling() && cost != impossible; }

  void offer(SplitCandidate candidate);

  /// Records that some split has this cost.
  void expect(double cost);

  /// Offers the splits between the stretches. `make(cost, boundary, missing_goes_left)` describes one, which lies
  /// before the stretch numbered `boundary`.
  template <class Make>
  void offer_boundaries(const StretchSums& stretches, const Make& make) {
    offer_boundaries(stretches, zeros(), [&](double cost, Index at) { return make(cost, at, false); });
    if (!has_missing(stretches)) return;
    offer_boundaries(stretches, stretches.missing, [&](double cost, Index at) { return make(cost, at, true); });
  }

  /// Offers the split of the missing values from all others, if there are both.
  void offer_missing_alone(std::int32_t column, const Weight* missing);

  /// Offers the best subset of a column's categories. `weights` has lanes for each code. The codes ascend, except that
  /// the missing values' is -1 and comes last.
  void offer_subset(std::int32_t column, std::span<const std::int32_t> codes, const Weight* weights);

  /// Returns a lower bound on the cost of any split within a stretch.
  double bound(const StretchSums& stretches, Index number) const;

  std::optional<SplitCandidate> take_winner();

 private:
  bool precedes(const SplitCandidate& one, const SplitCandidate& other) const;
  bool has_missing(const StretchSums& stretches) const { return stretches.missing[evaluator_.classes()] > 0; }

  /// Most splits that beat all before them are soon beaten themselves, so only those near the lowest cost are
  /// described.
  template <class Make>
  void offer_boundaries(const StretchSums& stretches, const Weight* extra, const Make& make) {
    const auto cost_at = [&](Index at) { return evaluator_.cost(stretches.sums + at * evaluator_.lanes(), extra); };
    const double tolerance = evaluator_.tolerance();
    double lowest = impossible;
    Index first = 1;
    Index last = 0;
    for (Index at = 1; at < stretches.count; ++at) {
      const double cost = cost_at(at);
      first = cost + tolerance < lowest ? at : first;
      last = cost < lowest ? at : last;
      lowest = std::min(lowest, cost);
    }
    if (!admits(lowest)) return;
    for (Index at = first; at <= last; ++at) {
      const double cost = cost_at(at);
      if (cost > lowest + tolerance) continue;
      SplitCandidate candidate = make(cost, at);
      candidate.has_missing = has_missing(stretches);
      offer(std::move(candidate));
    }
  }

  const HostSplitParams& params_;
  SplitEvaluator evaluator_;
  ColumnOrder order_;
  double dispersion_;
  Totals zeros_;
  std::atomic<double> lowest_{impossible};
  std::mutex mutex_;
  std::vector<SplitCandidate> contenders_;  // These candidates may yet win.
};

}  // namespace orefold::tree
