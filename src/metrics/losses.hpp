#pragma once

// These functions compare one prediction with the truth, with the same bits on every device.

#include <cmath>
#include <cstdint>

#include "core/portable_math.hpp"

namespace orefold::metrics {

OREFOLD_SHARED double squared_error(double target, double prediction) {
  const double residual = target - prediction;
  return residual * residual;
}

OREFOLD_SHARED double absolute_error(double target, double prediction) {
  return fabs(target - prediction);
}

/// Returns the loss of a row whose true class got this probability, which is first kept `epsilon` away from 0 and 1.
OREFOLD_SHARED double log_loss(double probability, double epsilon) {
  const double at_least = probability < epsilon ? epsilon : probability;
  return -portable_log(at_least > 1 - epsilon ? 1 - epsilon : at_least);
}

/// Returns the probability of a class, which is 0 if it has no column. A single column is that of class 1 of two.
template <class T>
OREFOLD_SHARED double probability_of(Label label, const T* probabilities, Index columns) {
  if (columns > 1) return label < columns ? probabilities[label] : 0;
  const double second = probabilities[0];
  return label > 1 ? 0 : label == 1 ? second : 1 - second;
}

}  // namespace orefold::metrics
