#include "mining/tree/split_evaluator.hpp"

#include <numeric>

namespace orefold::tree {

const std::array<double, 4096> Entropy::small_terms = [] {
  std::array<double, 4096> terms{};
  for (Weight weight = 0; double& term : terms) term = computed(weight++);
  return terms;
}();

namespace {

template <class Impurity>
double cost_of_side(std::span<const Weight> weights) {
  SplitSide<Impurity> side;
  for (const Weight weight : weights) side.add(weight);
  return std::ranges::max(weights) == side.weight ? 0 : std::max(side.cost(), 0.0);
}

}  // namespace

Weight weight_of(const Totals& totals) {
  return std::reduce(totals.begin(), totals.end() - 1);
}

double cost_of(Criterion criterion, const Totals& totals) {
  const std::span<const Weight> weights(totals.data(), totals.size() - 1);
  return criterion == Criterion::gini ? cost_of_side<Gini>(weights) : cost_of_side<Entropy>(weights);
}

SplitEvaluator::SplitEvaluator(const SplitParams& params, const Totals& totals, const TargetScale& scale)
    : params_(params), scale_(scale), lanes_(totals.size() - 1), weight_(weight_of(totals)) {
  const auto count = lanes_.size() - std::count(totals.begin(), totals.end() - 1, 0);
  present_.reserve(count);
  totals_.reserve(count + 1);
  for (Label label = 0; label < std::ssize(lanes_); ++label) {
    if (totals[label] == 0) continue;
    lanes_[label] = static_cast<Label>(classes());
    present_.push_back(label);
    totals_.push_back(totals[label]);
  }
  totals_.push_back(totals.back());
  is_binary_gini_ = classes() == 2 && params.criterion == Criterion::gini;
}

void SplitEvaluator::compact(const Weight* all, Weight* some) const {
  for (Index lane = 0; lane < classes(); ++lane) some[lane] = all[present_[lane]];
  some[classes()] = all[lanes_.size()];
}

Totals SplitEvaluator::expanded(const Weight* some) const {
  Totals all(lanes_.size() + 1);
  for (Index lane = 0; lane < classes(); ++lane) all[present_[lane]] = some[lane];
  all.back() = some[classes()];
  return all;
}

/// The upper classes have the sums of the targets. A side's deviance is minus each sum times the logarithm of its mean,
/// plus terms that are the same for every split. A mean of zero is not allowed.
template <class Side>
double SplitEvaluator::poisson_cost(const Side& side) const {
  Weight weight = 0;
  for (Index lane = 0; lane < classes(); ++lane) weight += side(lane);
  double cost = 0;
  for (Index lane = 0; lane < classes(); ++lane) {
    if (label(lane) % 2 == 0) continue;
    if (side(lane) == 0) return impossible;
    const auto sum = static_cast<double>(side(lane));
    cost -= sum * portable_log(sum / static_cast<double>(weight));
  }
  return cost;
}

double SplitEvaluator::unsplit_cost() const {
  if (params_.criterion != Criterion::poisson) return cost_of(params_.criterion, totals_);
  return poisson_cost([this](Index lane) { return totals_[lane]; });
}

double SplitEvaluator::any_cost(const Weight* left, const Weight* extra) const {
  const auto both = [=](Index lane) { return left[lane] + extra[lane]; };
  if (params_.criterion == Criterion::poisson) {
    if (split_cost<Gini>(params_, totals(), classes(), both) == impossible) return impossible;
    return poisson_cost(both) + poisson_cost([&](Index lane) { return totals_[lane] - both(lane); });
  }
  return params_.criterion == Criterion::gini ? split_cost<Gini>(params_, totals(), classes(), both)
                                              : split_cost<Entropy>(params_, totals(), classes(), both);
}

/// docs/exactness.md derives this bound.
template <class Impurity>
double SplitEvaluator::bound_by(const Weight* least, const Weight* most, const Weight* extra) const {
  SplitSide<Impurity> before;
  SplitSide<Impurity> after;
  for (Index lane = 0; lane < classes(); ++lane) {
    before.add(least[lane] + extra[lane]);
    after.add(totals_[lane] - most[lane] - extra[lane]);
  }
  const Weight between = weight_ - before.weight - after.weight;
  const Index most_left_rows = most[classes()] + extra[classes()];
  const Index most_right_rows = totals_.back() - least[classes()] - extra[classes()];
  if (!params_.allow(before.weight + between, after.weight + between, most_left_rows, most_right_rows))
    return impossible;
  const double cost_before = before.cost();
  const double cost_after = after.cost();
  double sum = 0;
  for (Index lane = 0; lane < classes(); ++lane) {
    if (most[lane] == least[lane]) continue;
    const double all_left = before.cost_with(least[lane] + extra[lane], between) + cost_after;
    const double all_right = cost_before + after.cost_with(totals_[lane] - most[lane] - extra[lane], between);
    sum += static_cast<double>(most[lane] - least[lane]) * std::min(all_left, all_right);
  }
  return sum / static_cast<double>(between) - tolerance();
}

double SplitEvaluator::bound(const Weight* least, const Weight* most, const Weight* extra) const {
  return params_.criterion == Criterion::gini ? bound_by<Gini>(least, most, extra)
                                              : bound_by<Entropy>(least, most, extra);
}

}  // namespace orefold::tree
