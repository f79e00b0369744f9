#pragma once

// These functions turn one row's log-joints into its Answer, on either device.

#include "mining/classes/posterior.hpp"

namespace orefold {

inline constexpr double least_log_probability = -708;

OREFOLD_SHARED double expected_value(const DensitiesView& model, Index column, const double* probabilities) {
  const auto expected = [&](Index slot, bool is_logarithm) {
    double sum = 0;
    for (Index label = 0; label < model.classes; ++label) {
      const auto entry = model.at<double>(slot, label);
      sum += probabilities[label] * (is_logarithm ? portable_exp(entry, least_log_probability) : entry);
    }
    return sum;
  };
  const Index start = model.slots.starts[column];
  if (model.slots.categories(column) == 0) return expected(start, false);
  Index best = 0;
  double greatest = 0;
  for (Index code = 0; code < model.slots.categories(column); ++code) {
    const double probability = expected(start + code, true);
    best = probability > greatest ? code : best;
    greatest = probability > greatest ? probability : greatest;
  }
  return static_cast<double>(best);
}

/// Returns the log-probability of a row's unknown categories, which is the same in every class.
template <class T>
OREFOLD_SHARED double log_unseen(const DensitiesView& model, const T* row) {
  const SlotsView& slots = model.slots;
  double total = 0;
  for (Index column = 0; column < slots.columns; ++column) {
    if (slots.categories(column) == 0 || is_missing(row[column]) || slots.of_category(column, row[column]) >= 0)
      continue;
    total += model.table[slots.starts[slots.columns] * model.stride + column];
  }
  return total;
}

/// Writes a row's answer, and overwrites its joints. For `Answer::none`, it returns the row's log-likelihood.
template <class T>
OREFOLD_SHARED double write_answer(const DensitiesView& model, Answer answer, const T* row, double* joints,
                                   std::byte* output) {
  auto* out = reinterpret_cast<double*>(output);
  const Index classes = model.classes;
  if (answer == Answer::log_joints) {
    for (Index label = 0; label < classes; ++label) out[label] = joints[label];
    return 0;
  }
  Evidence evidence(model, joints);
  if (answer == Answer::label) {
    *reinterpret_cast<Label*>(output) = evidence.best;
    return 0;
  }
  const bool has_room = answer == Answer::probabilities || answer == Answer::log_probabilities;
  evidence.normalise(joints, classes, least_log_probability, has_room ? out : joints);
  if (answer == Answer::none || answer == Answer::log_likelihood) evidence.log_likelihood += log_unseen(model, row);
  if (answer == Answer::log_likelihood) *out = evidence.log_likelihood;
  if (answer == Answer::log_probabilities) {
    const double log_sum = portable_log(evidence.sum);
    for (Index label = 0; label < classes; ++label) out[label] = joints[label] - log_sum;
  }
  for (Index column = 0; answer == Answer::filled_row && column < model.columns; ++column) {
    out[column] = is_missing(row[column]) ? expected_value(model, column, joints) : row[column];
  }
  return evidence.bounded_log_likelihood();
}

}  // namespace orefold
