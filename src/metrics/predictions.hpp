#pragma once

// A metric's dataset has a model's predictions as its features, and the truth as its labels or targets.

#include "engine/statistics/validation.hpp"

namespace orefold::metrics {

/// The kinds of value that the columns may hold.
enum class Prediction : std::uint8_t {
  code,         ///< One column has the number of a class.
  probability,  ///< Each class has a column, or else one column has the probability of class 1.
  number,       ///< Each target has a column. So do the scores of classes, which only rank the rows.
};

/// A row's probabilities may miss a total of 1 by this much, which allows for float32.
inline constexpr double probability_tolerance = 1e-4;

OREFOLD_SHARED AllowedValues allowed_values(Prediction kind) {
  if (kind == Prediction::code) return {false, false, INT32_MAX};
  if (kind == Prediction::probability) return {false, false, 1 + probability_tolerance};
  return {};
}

template <class T>
OREFOLD_SHARED const T* predictions_of(const Block& block, Index row) {
  return static_cast<const T*>(block.values) + row * block.columns;
}

/// Returns whether a row has no prediction. A map marks such a row with NaN, or with a code of -1.
template <class T>
OREFOLD_SHARED bool is_dropped(Prediction kind, const Block& block, Index row) {
  const T first = *predictions_of<T>(block, row);
  return block.is_dropped(row) || is_missing(first) || (kind == Prediction::code && first < 0);
}

/// What can be wrong with a row. All but the last are errors.
enum Fault : std::uint8_t { bad_target, bad_prediction, bad_weight, not_normalised, fault_count };

/// Returns whether a row is valid and has a prediction, and calls `report(fault)` if anything is wrong with it.
template <class T, class Report>
OREFOLD_SHARED bool is_scored(Prediction kind, const Block& block, Index row, const Report& report) {
  const auto refuse = [&](Fault fault) {
    report(fault);
    return false;
  };
  for (Index target = 0; target < block.target_count; ++target) {
    if (!AllowedValues{}.has(block.targets[row * block.target_count + target])) return refuse(bad_target);
  }
  if (!AllowedValues{false, false, max_weight}.has(block.weight(row))) return refuse(bad_weight);
  if (is_dropped<T>(kind, block, row)) return false;
  const T* predictions = predictions_of<T>(block, row);
  double total = 0;
  for (Index column = 0; column < block.columns; ++column) {
    if (!allowed_values(kind).has(predictions[column])) return refuse(bad_prediction);
    total += predictions[column];
  }
  if (kind == Prediction::probability && block.columns > 1 && fabs(total - 1) > probability_tolerance) {
    report(not_normalised);
  }
  return true;
}

}  // namespace orefold::metrics
