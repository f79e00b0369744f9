#pragma once

// These functions find how likely a row is in each class of a model. The arithmetic is float64 in one fixed order, on
// every device. `V` is double on a GPU, and on the CPU a vector of doubles that holds neighbouring classes.

#include <type_traits>

#include "core/portable_math.hpp"
#include "kernels/slots.hpp"

namespace orefold {

/// The family of a model's densities, which decides what follows the log-prior in a class's slots.
enum class DensityForm : std::uint8_t {
  /// A column of numbers has its mean, sqrt(1/2) over its standard deviation, and the logarithm of its peak density. A
  /// categorical column has each category's log-probability.
  independent,
  /// The means come first, and then the upper triangle of a whitening matrix, column by column. The prior includes the
  /// peak density.
  correlated,
  counts,  ///< Each column has its log-probability.
};

/// The widest vector holds this many doubles.
inline constexpr int class_lanes = 8;

/// Pointers to a model's Densities in one device's memory.
struct DensitiesView {
  DensityForm form;
  Index classes;
  Index columns;
  Index stride;
  SlotsView slots;      ///< Only the independent form uses these.
  const double* table;  ///< This is [slot][stride], and a vector may be read past its end.
  Index zero_slot = 0;  ///< Unless it is 0, the slots from this one on have each column's log-density at zero.

  template <class V>
  OREFOLD_SHARED V at(Index slot, Index label) const {
    const double* from = table + slot * stride + label;
    if constexpr (std::is_same_v<V, double>) {
      return *from;
    } else {
      V vector;
      __builtin_memcpy(&vector, from, sizeof vector);
      return vector;
    }
  }
};

template <class V, class T>
OREFOLD_SHARED V independent_joint(const DensitiesView& model, const T* row, Index label) {
  V total = model.at<V>(0, label);
  for (Index column = 0; column < model.columns; ++column) {
    const double value = row[column];
    if (model.slots.categories(column) > 0) {
      if (const Index slot = model.slots.of_category(column, value); slot >= 0) total += model.at<V>(slot, label);
    } else if (model.zero_slot > 0 && value == 0) {
      total += model.at<V>(model.zero_slot + column, label);
    } else if (!is_missing(value)) {
      const Index slot = model.slots.starts[column];
      const V deviation = (value - model.at<V>(slot, label)) * model.at<V>(slot + 1, label);
      total += model.at<V>(slot + 2, label) - deviation * deviation;
    }
  }
  return total;
}

template <class V, class T>
OREFOLD_SHARED V correlated_joint(const DensitiesView& model, const T* row, Index label) {
  V total = model.at<V>(0, label);
  Index slot = 1 + model.columns;
  for (Index output = 0; output < model.columns; ++output) {
    V deviation{};
    for (Index column = 0; column <= output; ++column) {
      deviation += (double{row[column]} - model.at<V>(1 + column, label)) * model.at<V>(slot++, label);
    }
    total -= deviation * deviation;
  }
  return total;
}

/// `columns` is null for a dense row. Zeros are skipped, as their column may be impossible.
template <class V, class T>
OREFOLD_SHARED V counts_joint(const DensitiesView& model, const T* counts, const std::int32_t* columns, Index size,
                              Index label) {
  V total = model.at<V>(0, label);
  for (Index entry = 0; entry < size; ++entry) {
    const double count = counts[entry];
    if (count != 0) total += count * model.at<V>(1 + (columns != nullptr ? columns[entry] : entry), label);
  }
  return total;
}

/// Returns the logarithm of a class's prior times its density at the row.
template <class V, class T>
OREFOLD_SHARED V log_joint(const DensitiesView& model, const T* row, Index label) {
  if (model.form == DensityForm::independent) return independent_joint<V>(model, row, label);
  if (model.form == DensityForm::correlated) return correlated_joint<V>(model, row, label);
  return counts_joint<V>(model, row, nullptr, model.columns, label);
}

/// A class's sums in a column of numbers, weighted by its responsibilities and taken about `mean`. A category needs
/// only the sum of its responsibilities.
template <class V>
struct GaussianSums {
  V mean;
  V deviations{};
  V squares{};
  V weight{};

  OREFOLD_SHARED void add(double value, V responsibility) {
    if (is_missing(value)) return;
    const V deviation = value - mean;
    deviations += responsibility * deviation;
    squares += responsibility * deviation * deviation;
    weight += responsibility;
  }

  /// Calls `use(slot, sum)` for the column's three slots.
  template <class Use>
  OREFOLD_SHARED void for_slots(Index start, const Use& use) const {
    use(start, deviations);
    use(start + 1, squares);
    use(start + 2, weight);
  }
};

/// A log-likelihood counts as no less than this in a sum, which then stays finite with any weights.
inline constexpr double least_log_likelihood = -1e200;

/// Returns the class with the greatest log-joint. The first wins a tie.
OREFOLD_SHARED Label most_probable(const double* joints, Index classes) {
  Label best = 0;
  for (Label label = 1; label < classes; ++label) best = joints[label] > joints[best] ? label : best;
  return best;
}

/// A row's log-likelihood over all classes, found by log-sum-exp. The constructor subtracts the greatest log-joint from
/// them all.
struct Evidence {
  Label best = 0;
  double log_likelihood = 0;
  double sum = 0;  ///< This sums the exponentials of the shifted log-joints.

  /// A row that no class can produce gets the priors.
  OREFOLD_SHARED Evidence(const DensitiesView& model, double* joints) : best(most_probable(joints, model.classes)) {
    log_likelihood = joints[best];
    if (joints[best] == -__builtin_huge_val()) {
      for (Index label = 0; label < model.classes; ++label) joints[label] = model.table[label];
      best = most_probable(joints, model.classes);
    }
    const double greatest = joints[best];
    for (Index label = 0; label < model.classes; ++label) joints[label] -= greatest;
  }

  /// Writes each class's probability, which may replace the joints, and completes the log-likelihood.
  OREFOLD_SHARED void normalise(const double* joints, Index classes, double cutoff, double* probabilities) {
    for (Index label = 0; label < classes; ++label) probabilities[label] = portable_exp(joints[label], cutoff);
    for (Index label = 0; label < classes; ++label) sum += probabilities[label];
    for (Index label = 0; label < classes; ++label) probabilities[label] /= sum;
    log_likelihood += portable_log(sum);
  }

  OREFOLD_SHARED double bounded_log_likelihood() const {
    return log_likelihood > least_log_likelihood ? log_likelihood : least_log_likelihood;
  }
};

/// In expectation-maximisation, a responsibility whose logarithm is below this counts as zero. Smaller ones would only
/// cost time, as subnormal floats and as limbs of the exact sums.
template <class T>
inline constexpr T least_log_responsibility = sizeof(T) == 4 ? -36 : -80;

/// Turns a row's log-joints into responsibilities times its weight. Returns its weighted log-likelihood.
OREFOLD_SHARED double to_responsibilities(const DensitiesView& model, double* joints, double weight) {
  Evidence evidence(model, joints);
  evidence.normalise(joints, model.classes, least_log_responsibility<double>, joints);
  for (Index label = 0; label < model.classes; ++label) joints[label] *= weight;
  return weight * evidence.bounded_log_likelihood();
}

}  // namespace orefold
