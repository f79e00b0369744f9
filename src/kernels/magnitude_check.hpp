#pragma once

#include <span>

#include "kernels/cpu/kernels.hpp"

namespace orefold {

/// Uses the widest vectors, since every call that applies a model checks all of its values.
inline Magnitudes<double> magnitudes_of(std::span<const double> values) {
  return cpu_kernels(usable_instruction_set()).doubles.magnitudes(values.data(), std::ssize(values));
}

inline Magnitudes<float> magnitudes_of(std::span<const float> values) {
  return cpu_kernels(usable_instruction_set()).floats.magnitudes(values.data(), std::ssize(values));
}

/// Returns whether no value exceeds this magnitude. A NaN makes it false.
inline bool are_within(std::span<const double> values, double magnitude) {
  return magnitudes_of(values).largest <= magnitude;
}

}  // namespace orefold
