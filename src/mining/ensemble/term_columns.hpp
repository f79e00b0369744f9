#pragma once

#include "mining/ensemble/training_rows.hpp"

namespace orefold::ensemble {

/// Views the terms of some consecutive rows for one output, as arrays on which the CPU's loops vectorise.
struct TermColumns {
  ObjectiveView objective;
  Index output;
  Index first;  ///< It numbers the first row within the whole dataset.
  Index count;
  const double* margins;
  const double* normalisers;
  const double* responses;
  const double* weights;

  /// Raises two magnitude keys to those of the largest derivatives.
  void measure_derivatives(InstructionSet set, Index& largest_gradient, Index& largest_hessian) const;

  /// Adds the rows' losses to the measurements.
  void measure_loss(InstructionSet set, const FixedPoint& fixed, Measurements& found) const;

  /// Writes every row, with numbers from `first_number` on.
  void quantise(InstructionSet set, const Quantiser& quantiser, std::uint32_t first_number, QuantisedRow* out) const;

  /// Writes rows that are not consecutive. Their numbers are their `positions`, which count from `first`.
  void quantise_gathered(InstructionSet set, const Quantiser& quantiser, const std::uint32_t* positions,
                         QuantisedRow* out) const;

  /// Returns 1 for each row that the quantiser takes, and 0 for the others.
  std::vector<std::int32_t> taken(InstructionSet set, const Quantiser& quantiser) const;
};

}  // namespace orefold::ensemble
