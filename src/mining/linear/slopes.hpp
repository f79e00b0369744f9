#pragma once

#include "engine/statistics/class_sums.hpp"
#include "mining/linear/passes.hpp"

namespace orefold::linear {

/// Finds the sums of SlopePasses over dense or sparse rows.
class SlopeSummer {
 public:
  /// `moments` are the columns' weighted ones. Only sparse rows need them.
  SlopeSummer(Dataset& data, std::span<const Moments> moments);

  /// Returns the pass's sums, and then a number that is 0 unless they have overflowed. If the map has targets, no
  /// shifted target's weighted squares sum to more than `target_squares`, and the targets' own slopes are not found.
  std::vector<double> sums_of(const SlopePass& pass, double target_squares = 0) const;

  Dataset& data() const { return data_; }

 private:
  /// Returns, for each output, a bound on the root of the weighted sum of its squared slopes.
  std::vector<double> slope_norms(const SlopePass& pass, double target_squares) const;
  std::vector<double> unscaled(const SparseSlopePass& pass, const Reduction& result) const;

  Dataset& data_;
  std::vector<double> norms_;  // Each column has the root of its weighted sum of squares, and a column of ones is last.
};

}  // namespace orefold::linear
