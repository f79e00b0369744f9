#include "mining/tree/entries/node_summary.hpp"

#include "mining/tree/entries/median_tree.hpp"

namespace orefold::tree {
namespace {

NodeSummary summarise_classes(const Quantiser& quantiser, const DrawnRows& rows) {
  NodeSummary summary{Totals(quantiser.classes + 1)};
  for (Index at = 0; at < rows.size(); ++at) {
    for (Index output = 0; output < rows.outputs; ++output)
      summary.totals[static_cast<Index>(rows.target(at, output))] += rows.rows[at].weight;
  }
  const Weight weight = weight_of(summary.totals) / rows.outputs;
  // Each class adds its own part of its output's cost, which is zero if it has all the weight or none.
  for (const Weight own : summary.totals) {
    if (own == 0 || own == weight) continue;
    const double share = static_cast<double>(own) / static_cast<double>(weight);
    const double part = quantiser.criterion == Criterion::gini
                            ? share * static_cast<double>(weight - own)
                            : -static_cast<double>(own) * portable_log(share) * std::numbers::log2e;
    summary.cost += std::max(part, __DBL_MIN__);
  }
  summary.totals.back() = rows.size();
  if (quantiser.classes == 2) summary.details.values = {second_share(summary.totals)};
  return summary;
}

/// Returns half the Poisson deviance of one output about its mean.
double poisson_cost(const DrawnRows& rows, Index output, const TargetMoments& moments) {
  const TargetScale scale = TargetScale::of({0, moments.range.high});
  Weight shares = 0;
  Weight terms = 0;
  for (Index at = 0; at < rows.size(); ++at) {
    const double share = std::min(scale.share(rows.target(at, output)), 1.0);
    shares += TargetScale::part_of(rows.rows[at].weight, share);
    terms += share > 0x1p-1000 ? TargetScale::part_of(rows.rows[at].weight, -share * portable_log(share)) : 0;
  }
  if (shares == 0) return 0;
  const double mean = static_cast<double>(shares) / static_cast<double>(moments.sums.weight);
  return (-static_cast<double>(terms) - static_cast<double>(shares) * portable_log(mean)) * moments.range.high;
}

/// Returns an output's value and its cost.
std::pair<double, double> value_and_cost(Criterion criterion, const DrawnRows& rows, Index output,
                                         const TargetMoments& moments, double width) {
  if (moments.range.low == moments.range.high) return {moments.range.low, 0};
  if (criterion == Criterion::squared_error) return {moments.mean(), moments.squared_error()};
  if (criterion == Criterion::poisson) return {moments.mean(), poisson_cost(rows, output, moments)};
  MedianTree medians;
  medians.reset(rows, output, TargetScale::of({0, width}).factor);
  return {medians.median(MedianTree::Side::rest), medians.cost(MedianTree::Side::rest) * width};
}

NodeSummary summarise_targets(const Quantiser& quantiser, const DrawnRows& rows) {
  const auto low_of = [&](const TargetMoments& own) {
    return quantiser.criterion == Criterion::poisson ? 0 : own.range.low;
  };
  std::vector<TargetMoments> moments(rows.outputs);
  double width = 0;
  for (Index output = 0; TargetMoments& own : moments) {
    own = TargetMoments::of([&](const auto& visit) {
      for (Index at = 0; at < rows.size(); ++at) visit(rows.target(at, output), rows.rows[at].weight);
    });
    width = std::max(width, own.range.high - low_of(own));
    ++output;
  }
  const double factor = TargetScale::of({0, width}).factor;
  NodeSummary summary{Totals(quantiser.classes + 1), {low_of(moments[0]), low_of(moments[0]) + width}, {{}, factor}};
  summary.details.values.reserve(rows.outputs);
  double squares = 0;
  double most_squares = 0;
  for (Index output = 0; const TargetMoments& own : moments) {
    const TargetScale scale{low_of(own), factor};
    Weight& upper = summary.totals[2 * output + 1];
    for (Index at = 0; at < rows.size(); ++at)
      upper += rows.upper(at, output) = scale.upper(rows.target(at, output), rows.rows[at].weight);
    const Weight lower = summary.totals[2 * output] = own.sums.weight - upper;
    const auto [value, cost] = value_and_cost(quantiser.criterion, rows, output++, own, width);
    summary.details.values.push_back(value);
    summary.cost += own.range.low < own.range.high && factor > 0 ? std::max(cost, __DBL_MIN__) : 0;
    squares += own.squared_error() * factor * factor;
    most_squares += static_cast<double>(lower) * static_cast<double>(upper) / static_cast<double>(own.sums.weight);
  }
  summary.totals.back() = rows.size();
  summary.dispersion = most_squares > 0 ? squares / most_squares : 1;
  return summary;
}

}  // namespace

NodeSummary summarise(const Quantiser& quantiser, const DrawnRows& rows) {
  return quantiser.has_targets ? summarise_targets(quantiser, rows) : summarise_classes(quantiser, rows);
}

void balance_classes(const Quantiser& quantiser, const DrawnRows& rows, std::span<SampledRow> balanced) {
  const Totals totals = summarise_classes(quantiser, rows).totals;
  const auto classes = std::count_if(totals.begin(), totals.end() - 1, [](Weight weight) { return weight > 0; });
  const double each = static_cast<double>(weight_of(totals)) / static_cast<double>(classes);
  const auto factor_of = [&](Index at, Index output) {
    return each / static_cast<double>(totals[static_cast<Index>(rows.target(at, output))]);
  };
  std::vector<double> logarithms(rows.outputs > 1 ? rows.size() : 0);
  double largest = -HUGE_VAL;
  for (Index at = 0; double& sum : logarithms) {
    for (Index output = 0; output < rows.outputs; ++output) sum += portable_log(factor_of(at, output));
    largest = std::max(largest, sum);
    ++at;
  }
  for (Index at = 0; SampledRow& row : balanced) {
    const double factor = logarithms.empty() ? factor_of(at, 0) : portable_exp(logarithms[at] - largest, -64.0);
    row.weight = std::max<Weight>(std::llround(static_cast<double>(rows.rows[at++].weight) * factor), 1);
  }
}

}  // namespace orefold::tree
