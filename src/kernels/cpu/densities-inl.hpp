#pragma once

// These kernels apply densities.hpp to a vector of classes at a time.

#include "kernels/cpu/kernels.hpp"
#include "kernels/cpu/simd-inl.hpp"

namespace orefold::OREFOLD_TARGET {

template <class T>
void log_joints(const DensitiesView& model, const T* row, double* joints) {
  for (Index label = 0; label < model.classes; label += lanes / 2) {
    store(joints + label, log_joint<Doubles>(model, row, label));
  }
}

inline void sparse_log_joints(const DensitiesView& model, const double* counts, const std::int32_t* columns, Index size,
                              double* joints) {
  for (Index label = 0; label < model.classes; label += lanes / 2) {
    store(joints + label, counts_joint<Doubles>(model, counts, columns, size, label));
  }
}

/// Goes column by column, so that branches on a column's kind are predicted, and a numeric column's sums stay in
/// registers.
template <class T>
OREFOLD_INLINE void add_weighted_statistics(const DensitiesView model, const T* rows, Index count,
                                            const double* responsibilities, Index label, double* sums) {
  const auto add = [&](Index slot, Doubles term) {
    double* sum = sums + slot * model.stride + label;
    store(sum, load<Doubles>(sum) + term);
  };
  const auto responsibility_of = [&](Index row) {
    return load<Doubles>(responsibilities + row * model.stride + label);
  };
  Doubles weight{};
  for (Index row = 0; row < count; ++row) weight += responsibility_of(row);
  add(0, weight);
  for (Index column = 0; column < model.columns; ++column) {
    const Index start = model.slots.starts[column];
    if (model.slots.categories(column) > 0) {
      Index slots[responsibility_batch];
      for (Index row = 0; row < count; ++row)
        slots[row] = model.slots.of_category(column, rows[row * model.columns + column]);
      for (Index row = 0; row < count; ++row) {
        if (slots[row] >= 0) add(slots[row], responsibility_of(row));
      }
      continue;
    }
    GaussianSums<Doubles> own{model.at<Doubles>(start, label)};
    for (Index row = 0; row < count; ++row) own.add(rows[row * model.columns + column], responsibility_of(row));
    own.for_slots(start, add);
  }
}

template <class T>
double add_expected_statistics(const DensitiesView& given, const T* rows, const double* weights, Index count,
                               double* responsibilities, double* sums) {
  const DensitiesView model = given;  // The compiler must assume that a store changes the caller's.
  for (Index row = 0; row < count; ++row) {
    for (Index label = 0; label < model.classes; label += lanes / 2) {
      store(responsibilities + row * model.stride + label,
            independent_joint<Doubles>(model, rows + row * model.columns, label));
    }
  }
  double log_likelihood = 0;
  for (Index row = 0; row < count; ++row) {
    double* own = responsibilities + row * model.stride;
    log_likelihood += to_responsibilities(model, own, weights != nullptr ? weights[row] : 1);
    for (Index label = model.classes; label < model.stride; ++label) own[label] = 0;
  }
  for (Index label = 0; label < model.classes; label += lanes / 2)
    add_weighted_statistics(model, rows, count, responsibilities, label, sums);
  return log_likelihood;
}

}  // namespace orefold::OREFOLD_TARGET
