#pragma once

// densities.hpp with a vector of classes at a time.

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

template <class T>
double share_row(const DensitiesView& model, const T* row, double weight, double* shares, double* sums) {
  log_joints(model, row, shares);
  Evidence evidence(model, shares);
  evidence.normalise(shares, model.classes, least_log_share<double>, shares);
  for (Index label = model.classes; label < model.stride; ++label) shares[label] = 0;
  for (Index label = 0; label < model.classes; label += lanes / 2) {
    const auto add = [&](Index slot, Doubles term) {
      double* sum = sums + slot * model.stride + label;
      store(sum, load<Doubles>(sum) + term);
    };
    const Doubles share = load<Doubles>(shares + label) * weight;
    add(0, share);
    for (Index column = 0; column < model.columns; ++column) share_out(model, column, row[column], label, share, add);
  }
  return weight * evidence.bounded_log_likelihood();
}

}  // namespace orefold::OREFOLD_TARGET
