#pragma once

#include <span>
#include <vector>

#include "mining/tree/targets.hpp"

namespace orefold::tree {

/// Holds the weight of each class, and then the number of rows. Each of these numbers is a lane.
using Totals = std::vector<Weight>;

Weight weight_of(const Totals& totals);
double cost_of(Criterion criterion, const Totals& totals);

/// Returns the second of two classes' share of the weight, with the bits that a prediction has.
inline double second_share(const Totals& totals) {
  return static_cast<double>(totals[1]) / (static_cast<double>(totals[0]) + static_cast<double>(totals[1]));
}

/// Computes the costs of one node's splits. Its arguments have `lanes()` numbers, which are totals without the classes
/// that the node lacks.
class SplitEvaluator {
 public:
  SplitEvaluator(const SplitParams& params, const Totals& totals, const TargetScale& scale = {});

  const TargetScale& scale() const { return scale_; }
  Index classes() const { return std::ssize(present_); }
  Index lanes() const { return classes() + 1; }
  Label label(Index lane) const { return present_[lane]; }
  Index lane(Label label) const { return lanes_[label]; }
  const Weight* totals() const { return totals_.data(); }
  Weight weight() const { return weight_; }
  double tolerance() const { return tolerance_for(weight_); }
  bool is_binary_gini() const { return is_binary_gini_; }
  bool limits_sides() const { return params_.min_rows > 1 || params_.min_weight > 1; }

  /// These two convert totals of all the classes to the evaluator's lanes, and back.
  void compact(const Weight* all, Weight* some) const;
  Totals expanded(const Weight* some) const;

  /// Returns the cost of the split whose left side is `left` and `extra` together.
  double cost(const Weight* left, const Weight* extra) const {
    if (!is_binary_gini_) return any_cost(left, extra);
    return binary_split_cost(params_, totals(), 2, [=](Index lane) { return left[lane] + extra[lane]; }, 0, 1);
  }

  /// Returns the cost of leaving the node as it is.
  double unsplit_cost() const;

  /// Returns a lower bound on the cost of any split whose left side is `extra` plus anything from `least` up to `most`.
  /// There is none for the Poisson error.
  double bound(const Weight* least, const Weight* most, const Weight* extra) const;

 private:
  double any_cost(const Weight* left, const Weight* extra) const;

  template <class Side>
  double poisson_cost(const Side& side) const;

  template <class Impurity>
  double bound_by(const Weight* least, const Weight* most, const Weight* extra) const;

  SplitParams params_;
  TargetScale scale_;
  std::vector<Label> present_;
  std::vector<Label> lanes_;
  Totals totals_;
  Weight weight_;
  bool is_binary_gini_;
};

}  // namespace orefold::tree
