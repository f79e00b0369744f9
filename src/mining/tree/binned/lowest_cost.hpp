#pragma once

// These loops find a column's lowest cost in whole vectors, with the bits that the evaluator gives. They write each
// candidate's cost too, so that only those near the lowest need be described.

#include "mining/tree/binned/binned_rows.hpp"

namespace orefold::tree {

/// The loops take this many candidates at a time, and their arrays have room for that.
inline constexpr Index candidate_batch = 8;

/// Holds the left sides of a column's splits, as [lane][candidate].
struct LeftSides {
  static constexpr Index stride = histogram_cells + candidate_batch;

  Weight* sums;
  Index count;

  Weight* of_lane(Index lane) const { return sums + lane * stride; }
};

/// Holds what one of a small node's rows adds to one lane.
struct Addend {
  Index position;
  Weight weight;
};

/// Lists the addends of a small node, lane after lane. Addends of nothing give each lane an even number.
struct LaneAddends {
  std::vector<Addend> addends;
  std::vector<Index> ends;
};

/// Returns the lowest cost of these splits, whose count is rounded up with left sides of nothing.
double lowest_cost(InstructionSet set, const SplitParams& params, const SplitEvaluator& evaluator,
                   const LeftSides& lefts, double* costs);

/// Returns the lowest cost of sending the values up to one of them to the left. It compares all pairs, which for so few
/// values is faster than sorting. The values are followed by NaNs, and `room` is for the left sides.
double lowest_cost_among(InstructionSet set, const SplitParams& params, const SplitEvaluator& evaluator,
                         std::span<const double> values, const LaneAddends& lanes, Weight* room, double* costs);

}  // namespace orefold::tree
