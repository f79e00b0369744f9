#pragma once

// This is L-BFGS (Liu and Nocedal, 1989), and for an L1 penalty its orthant-wise form (Andrew and Gao, 2007).

#include <functional>
#include <vector>

#include "core/context.hpp"

namespace orefold {

struct LossAndGradient {
  double loss = 0;  ///< It is infinite if anything overflowed.
  std::vector<double> gradient{};
};

/// Describes a function to minimise, and when to stop. Each list has an entry for each parameter, or is empty.
struct LbfgsProblem {
  std::function<LossAndGradient(std::vector<double> point)> evaluate;
  double tolerance = 0;  ///< The search ends when no slope is steeper than this.
  Index max_iterations = 0;
  Index max_evaluations = INT64_MAX;
  double least_fall = 0;  ///< It also ends when an iteration lowers the loss by this fraction or less.

  /// If true, `least_fall` does not apply, and a step is judged by its slope where rounding hides its change of the
  /// loss (Hager and Zhang, 2005).
  bool is_convex = false;
  std::vector<double> slope_units{};  ///< Each slope is divided by this, for the tolerance.
  std::vector<double> l1{};           ///< The loss gains each parameter's size times this.
  /// This multiplies a vector by an estimate of the inverse Hessian.
  std::function<void(std::vector<double>& vector)> precondition{};
  std::function<void(Index iteration, double loss)> on_iteration{};
};

struct LbfgsResult {
  std::vector<double> point;
  double loss = 0;  ///< If it is not finite at the start, there is no iteration.
  Index iterations = 0;
  bool has_converged = false;
};

/// Each iteration is a stage of progress.
LbfgsResult minimise(Context& context, const LbfgsProblem& problem, std::vector<double> start);

}  // namespace orefold
