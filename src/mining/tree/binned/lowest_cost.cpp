#include "mining/tree/binned/lowest_cost.hpp"

#include "kernels/vectorised.hpp"

namespace orefold::tree {
namespace {

using Costs = std::array<double, candidate_batch>;

// Each loop over a batch stays a loop, so that the compiler turns it into one vector.

template <class Impurity>
Costs costs_of(const SplitParams& params, const Weight* totals, Index classes, const Weight* lefts) {
  std::array<Weight, candidate_batch> weights{};
  Costs left_terms{};
  Costs right_terms{};
  Weight whole = 0;
  for (Index lane = 0; lane < classes; ++lane) {
    whole += totals[lane];
#pragma GCC unroll 1
    for (Index at = 0; at < candidate_batch; ++at) {
      const Weight left = lefts[lane * LeftSides::stride + at];
      weights[at] += left;
      left_terms[at] += Impurity::term(left);
      right_terms[at] += Impurity::term(totals[lane] - left);
    }
  }
  Costs costs;
#pragma GCC unroll 1
  for (Index at = 0; at < candidate_batch; ++at) {
    const Index rows = lefts[classes * LeftSides::stride + at];
    const double cost =
        Impurity::cost(weights[at], left_terms[at]) + Impurity::cost(whole - weights[at], right_terms[at]);
    costs[at] = params.allow(weights[at], whole - weights[at], rows, totals[classes] - rows) ? cost : impossible;
  }
  return costs;
}

Costs binary_costs_of(const SplitParams& params, const std::array<Weight, 3>& totals, const Weight* lefts) {
  Costs costs;
#pragma GCC unroll 1
  for (Index at = 0; at < candidate_batch; ++at) {
    const auto left = [&](Index lane) { return lefts[lane * LeftSides::stride + at]; };
    costs[at] = binary_split_cost(params, totals.data(), 2, left, 0, 1);
  }
  return costs;
}

/// `lefts_from(first)` returns the left sides of a batch of candidates. Each one's cost is written to `each`.
template <class LeftsFrom>
double lowest_of(const SplitParams params, const SplitEvaluator& evaluator, Index count, const LeftsFrom& lefts_from,
                 double* each) {
  const Weight* totals = evaluator.totals();
  Costs lowest;
  lowest.fill(impossible);
  for (Index first = 0; first < count; first += candidate_batch) {
    const Weight* lefts = lefts_from(first);
    const Costs costs = evaluator.is_binary_gini() ? binary_costs_of(params, {totals[0], totals[1], totals[2]}, lefts)
                        : params.criterion == Criterion::gini
                            ? costs_of<Gini>(params, totals, evaluator.classes(), lefts)
                            : costs_of<Entropy>(params, totals, evaluator.classes(), lefts);
    std::memcpy(each + first, costs.data(), sizeof costs);
#pragma GCC unroll 1
    for (Index at = 0; at < candidate_batch; ++at) lowest[at] = costs[at] < lowest[at] ? costs[at] : lowest[at];
  }
  return std::ranges::min(lowest);
}

/// Sums the addends whose values are at most each of a batch's, in vectors of this many bytes.
template <std::size_t bytes>
void sum_up_to(const double* batch, const double* values, std::span<const Addend> addends, Weight* out) {
  using Values [[gnu::vector_size(bytes)]] = double;
  using Sums [[gnu::vector_size(bytes)]] = Weight;
  constexpr std::size_t vectors = candidate_batch * sizeof(double) / bytes;
  Values own[vectors];
  std::memcpy(own, batch, sizeof own);
  // Two sets of sums take turns, so that an addition need not wait for the one before it.
  Sums sums[2][vectors] = {};
  const auto add = [&](Sums* to, const Addend& addend) {
    for (std::size_t at = 0; at < vectors; ++at)
      to[at] += values[addend.position] <= own[at] ? Sums{} + addend.weight : Sums{};
  };
  for (std::size_t at = 0; at < addends.size(); at += 2) {
    add(sums[0], addends[at]);
    add(sums[1], addends[at + 1]);
  }
  for (std::size_t at = 0; at < vectors; ++at) sums[0][at] += sums[1][at];
  std::memcpy(out, sums[0], sizeof sums[0]);
}

}  // namespace

double lowest_cost(InstructionSet set, const SplitParams& params, const SplitEvaluator& evaluator,
                   const LeftSides& lefts, double* costs) {
  double lowest = 0;
  vectorised(set, [&] {
    lowest = lowest_of(params, evaluator, lefts.count, [&](Index first) { return lefts.sums + first; }, costs);
  });
  return lowest;
}

double lowest_cost_among(InstructionSet set, const SplitParams& params, const SplitEvaluator& evaluator,
                         std::span<const double> values, const LaneAddends& lanes, Weight* room, double* costs) {
  double lowest = 0;
  vectorised_by_width(set, [&]<std::size_t bytes>() {
    lowest = lowest_of(
        params, evaluator, std::ssize(values),
        [&](Index first) {
          const Addend* addends = lanes.addends.data();
          for (Index lane = 0, start = 0; const Index end : lanes.ends) {
            sum_up_to<bytes>(values.data() + first, values.data(), {addends + std::exchange(start, end), addends + end},
                             room + lane++ * LeftSides::stride);
          }
          return room;
        },
        costs);
  });
  return lowest;
}

}  // namespace orefold::tree
