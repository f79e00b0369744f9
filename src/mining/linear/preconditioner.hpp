#pragma once

#include "engine/statistics/class_sums.hpp"
#include "mining/linear/linear_map.hpp"

namespace orefold::linear {

/// Beyond this many inputs, a dense estimate costs more than the passes that it saves.
inline constexpr Index most_dense_inputs = 1024;

/// This estimates the inverse Hessian of a logistic loss from a sample of the rows, so that L-BFGS needs few passes
/// however the columns are scaled and correlated. It is dense among the inputs, and diagonal among the categories.
class Preconditioner {
 public:
  /// With `centres`, it sets the map's shift to the sample's means. No value is larger than `magnitude`.
  /// Sparse rows give their columns' weighted `moments`, which serve in place of a sample if they are many.
  Preconditioner(Dataset& data, LinearMap& map, bool centres, double magnitude, std::span<const Moments> moments);

  /// Adds the second derivative of a penalty by each term, and inverts the estimate.
  void invert(Context& context, std::span<const double> penalties, bool is_diagonal);

  /// Returns a term's usual size: a typical deviation for a number, and otherwise 1.
  double unit(Index term) const { return term < std::ssize(units_) ? units_[term] : 1; }

  /// Multiplies a vector that is laid out as the map's coefficients are.
  void apply(std::span<double> vector) const;

 private:
  void estimate_from_sample(Dataset& data, LinearMap& map, bool centres, double magnitude);
  void estimate_from_moments(Dataset& data, LinearMap& map, bool centres, std::span<const Moments> moments);

  Index outputs_;
  Index dense_ = 0;  // The first so many terms have `factor_`.
  std::vector<double> units_;
  std::vector<double> diagonal_;
  Points factor_;  // This is the estimate, and then the triangular root of its inverse.
};

}  // namespace orefold::linear
