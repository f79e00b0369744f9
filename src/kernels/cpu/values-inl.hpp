#pragma once

// Loops over plain runs of values.

#include "kernels/cpu/kernels.hpp"
#include "kernels/cpu/simd-inl.hpp"
#include "kernels/limbs.hpp"
#include "kernels/magnitudes.hpp"

namespace orefold::OREFOLD_TARGET {

template <class T>
Magnitudes<T> magnitudes(const T* values, Index count) {
  MagnitudeBits<T> found;
  for (Index index = 0; index < count; ++index) found.add(values[index]);
  return {found.smallest(), found.largest()};
}

template <class T>
void widen(const T* values, Index count, double factor, double* out) {
  for (Index index = 0; index < count; ++index) out[index] = factor * values[index];
}

/// Adding 1.5 * 2^52 units to a term rounds it to whole units and leaves their number in the low bits.
/// That number goes to the limb, and the exact remainder to the limbs below.
inline bool add_terms(const LimbsView& sums, double* terms) {
  using Terms = Vector<double, limb_lanes>;
  using Limbs = Vector<std::int64_t, limb_lanes>;
  const auto rounder_bits = [](int limb) { return (Index{limb * limb_bits + 1} << 52) | (Index{1} << 51); };
  const LimbsView view = sums;  // A copy cannot alias the limbs.
  const int top = view.lowest + view.count - 1;
  if (view.count == 0 || top > highest_rounded_limb) return false;
  const double capacity = bits_as<double>(rounder_bits(top)) * (0x1p-20 / 1.5);
  Limbs left_over{};
  for (Index first = 0; first < view.width; first += limb_lanes) {
    const auto whole = load<Terms>(terms + first);
    const Limbs fits = Terms(Limbs(whole) & INT64_MAX) < capacity;
    auto rest = Terms(Limbs(whole) & fits);
    for (int limb = top; limb >= view.lowest; --limb) {
      const auto rounder = broadcast<Limbs>(rounder_bits(limb));
      const Terms rounded = rest + Terms(rounder);
      std::int64_t* target = view.limbs + (limb - view.lowest) * view.width + first;
      store(target, load<Limbs>(target) + (Limbs(rounded) - rounder));
      rest -= rounded - Terms(rounder);
    }
    const Limbs remainder = Limbs(rest) | (Limbs(whole) & ~fits);
    store(terms + first, remainder);
    left_over |= remainder;
  }
  return ((left_over[0] | left_over[1] | left_over[2] | left_over[3]) & INT64_MAX) == 0;
}

}  // namespace orefold::OREFOLD_TARGET
