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

/// The quantities that a metric can sum over rows. The last three have a value for each target.
enum class Term : std::uint8_t { correct, log_loss, squared_error, absolute_error, target };

/// Returns whether a term's product with the weight is added without rounding. That makes the mean of equal targets
/// equal to them. A loss has been rounded already.
OREFOLD_SHARED constexpr bool is_weighted_exactly(Term term) {
  return term == Term::target;
}

/// A view of some rows' predictions, and of their labels or targets.
template <class T>
struct TermRows {
  const T* predictions;
  Index columns;
  const Label* labels;
  const double* targets;
  Index outputs;           ///< This is the number of targets, or 1 for labels.
  const double* baseline;  ///< If it is not null, it replaces each row's prediction of a code or of targets.
  double epsilon;          ///< This is for the log loss.

  /// Returns a row's term for one output, before it is weighted.
  OREFOLD_SHARED double value(Term term, Index row, Index output) const {
    if (term == Term::log_loss) {
      return log_loss(probability_of(labels[row], predictions + row * columns, columns), epsilon);
    }
    const Index item = row * outputs + output;
    const double prediction = baseline != nullptr ? baseline[output] : predictions[item];
    if (term == Term::correct) return prediction == labels[row] ? 1 : 0;
    if (term == Term::target) return targets[item];
    if (term == Term::squared_error) return squared_error(targets[item], prediction);
    return absolute_error(targets[item], prediction);
  }
};

/// One instruction set's kernels for predictions of type T.
template <class T>
struct LossKernels {
  /// Returns whether all magnitudes are below the bound. A NaN is not, and -0 counts as negative.
  bool (*are_below)(const T* numbers, Index count, double bound, bool may_be_negative);
  /// Writes weight * term for each output of `count` rows, which is 0 without a weight even if the term is NaN. Null
  /// `weights` are ones. Otherwise, if the term `is_weighted_exactly`, `errors` gets what the products leave out.
  void (*weighted_terms)(Term term, const TermRows<T>& rows, Index count, const double* weights, double* terms,
                         double* errors);
};

}  // namespace orefold::metrics
