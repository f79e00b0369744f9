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

/// Adding 1.5 * 2^52 units to a term rounds it to whole units and leaves their number in the low bits. That number
/// goes to the limb, and the exact remainder to the limbs below. Returns whether every term fitted.
///
/// Nothing is tested on the way: the limbs wrap, so a row that did not fit is taken back by running with `undo`.
/// `fixed_count` is the number of limbs, or 0 if that is not known when compiling.
template <int fixed_count, bool undo, class T>
OREFOLD_INLINE bool split_into_limbs(const LimbsView sums, const T* values, double factor, double last) {
  using Terms = Vector<double, limb_lanes>;
  using Limbs = Vector<std::uint64_t, limb_lanes>;
  const int count = fixed_count > 0 ? fixed_count : sums.count;
  Limbs top_units{};
  Limbs left_over{};
  const auto add = [&](Index first, Terms rest) {
    OREFOLD_UNROLL
    for (int limb = count - 1; limb >= 0; --limb) {
      const auto exponent = static_cast<std::uint64_t>(sums.lowest + limb) * limb_bits + 1;
      const auto rounder = broadcast<Limbs>((exponent << 52) | (std::uint64_t{1} << 51));
      const Terms rounded = rest + Terms(rounder);
      const Limbs units = Limbs(rounded) - rounder;
      std::int64_t* target = sums.limbs + limb * sums.width + first;
      store(target, undo ? load<Limbs>(target) - units : load<Limbs>(target) + units);
      rest -= rounded - Terms(rounder);
      if (limb == count - 1) top_units |= units + (std::uint64_t{1} << limb_bits);
    }
    left_over |= Limbs(rest);
  };
  const Index whole = sums.width - limb_lanes;
  for (Index first = 0; first < whole; first += limb_lanes)
    add(first, load_doubles<limb_lanes>(values + first) * factor);
  const auto tail = [&](Index column) {
    return column < sums.columns ? factor * values[column] : (column == sums.columns ? last : 0);
  };
  add(whole, Terms{tail(whole), tail(whole + 1), tail(whole + 2), tail(whole + 3)});
  const Limbs faults = (top_units >> (limb_bits + 1)) | (left_over << 1);
  return (faults[0] | faults[1] | faults[2] | faults[3]) == 0;
}

template <class T>
bool add_row(const LimbsView& sums, const T* values, double factor, double last) {
  if (sums.count == 0 || sums.lowest + sums.count - 1 > highest_rounded_limb) return false;
  const bool fitted = sums.count == 2   ? split_into_limbs<2, false>(sums, values, factor, last)
                      : sums.count == 3 ? split_into_limbs<3, false>(sums, values, factor, last)
                                        : split_into_limbs<0, false>(sums, values, factor, last);
  if (!fitted) split_into_limbs<0, true>(sums, values, factor, last);
  return fitted;
}

}  // namespace orefold::OREFOLD_TARGET
