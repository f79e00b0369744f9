#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <vector>

#include "mining/tree/judge.hpp"

namespace orefold::tree {

/// A node with more categories than this tries only some of their subsets, and the best one's gain is shrunk.
inline constexpr Index most_enumerated = 12;

/// The host needs these as well, as it alone searches the subsets of categories.
struct HostRules : Rules {
  std::vector<double> mean_weights{};  ///< Each is the mean weight of a row of one class.
  bool grows_pure_leaves = false;      ///< A tree without limits takes a split of no merit where it has no other.
};

struct Rule {
  std::int32_t column = -1;
  bool missing_goes_left = false;
  double threshold = 0;
  std::vector<std::int32_t> codes{};  ///< For a categorical column, those that go left.
};

struct Candidate {
  double cost;
  Rule rule;
  Totals left{};  ///< In the judge's lanes. Whoever can count them later may leave them out.
};

/// Between two values, and below the second even if they are adjacent.
inline double threshold_between(double low, double high) {
  const double middle = low / 2 + high / 2;
  return middle >= low && middle < high ? middle : low;
}

/// Consecutive stretches of a node's rows, in the order of one column.
struct Stretches {
  const Weight* sums;  ///< [count + 1][lane]: all the rows with lower values than each stretch, and than the next.
  Index count;
  const Weight* missing;  ///< The node's rows without a value.

  /// The left side of the split before a stretch.
  Totals left_of(Index stretch, Index lanes, bool with_missing) const;
};

/// The search for one node's split. Of those that tie with the cheapest, the winner has the lowest column, then the
/// lowest threshold, and then sends missing values right. Any threads may make offers, in any order.
class Contest {
 public:
  Contest(const HostRules& rules, const Totals& totals)
      : rules_(rules), judge_(rules, totals), nothing_(judge_.lanes()) {}

  const Judge& judge() const { return judge_; }
  const Weight* nothing() const { return nothing_.data(); }

  /// Nothing that costs more can win.
  double ceiling() const { return lowest_.load(std::memory_order_relaxed) + judge_.tolerance(); }
  bool admits(double cost) const { return cost <= ceiling() && cost != impossible; }

  void offer(Candidate candidate);

  /// Some split costs so much. Comes before any offer.
  void expect(double cost) { lowest_ = cost; }

  /// Offers the splits between the stretches. `make(cost, boundary, missing_goes_left)` describes one, which lies
  /// before the stretch numbered `boundary`.
  template <class Make>
  void offer_boundaries(const Stretches& stretches, const Make& make) {
    offer_boundaries(stretches, nothing(), [&](double cost, Index at) { return make(cost, at, false); });
    if (!has_missing(stretches)) return;
    offer_boundaries(stretches, stretches.missing, [&](double cost, Index at) { return make(cost, at, true); });
  }

  /// Offers to part the missing values from all others, if there are both.
  void offer_missing_alone(std::int32_t column, const Weight* missing);

  /// Offers the best subset of a column's categories. `weights` has lanes for each code. The codes ascend, except that
  /// the missing values' is -1 and comes last.
  void offer_subset(std::int32_t column, std::span<const std::int32_t> codes, const Weight* weights);

  /// At most the cost of any split within a stretch.
  double bound(const Stretches& stretches, Index number) const;

  std::optional<Candidate> take_winner();

 private:
  bool has_missing(const Stretches& stretches) const { return stretches.missing[judge_.classes()] > 0; }

  /// Most splits that beat all before them are soon beaten themselves, so only the last of those are described.
  template <class Make>
  void offer_boundaries(const Stretches& stretches, const Weight* extra, const Make& make) {
    const auto cost_at = [&](Index at) { return judge_.cost(stretches.sums + at * judge_.lanes(), extra); };
    const double tolerance = judge_.tolerance();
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
      if (const double cost = cost_at(at); cost <= lowest + tolerance) offer(make(cost, at));
    }
  }

  const HostRules& rules_;
  Judge judge_;
  Totals nothing_;
  std::atomic<double> lowest_{impossible};
  std::mutex mutex_;
  std::vector<Candidate> leaders_;  // Those that may yet win.
};

}  // namespace orefold::tree
