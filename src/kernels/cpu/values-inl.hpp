#pragma once

// These kernels loop over contiguous values, to find their magnitudes or to sum them exactly.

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

/// Splits vectors of terms among the limbs of exact sums.
///
/// Adding 1.5 * 2^52 units to a term rounds it to whole units and leaves their number in the low bits. That number goes
/// to the limb, and the exact remainder to the limbs below.
///
/// Nothing is tested on the way: the limbs wrap, so a row that did not fit is taken back by running with `undo`.
/// `fixed_count` is the number of limbs, or 0 if that is not known when compiling.
template <int width, int fixed_count, bool undo>
struct LimbSplitter {
  using Terms = Vector<double, width>;
  using Limbs = Vector<std::uint64_t, width>;

  Limbs top_units{};
  Limbs left_over{};

  OREFOLD_INLINE void add(const LimbsView& sums, Index first, Terms rest) {
    const int count = fixed_count > 0 ? fixed_count : sums.count;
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
  }

  OREFOLD_INLINE bool has_fitted() const {
    const Limbs faults = (top_units >> (limb_bits + 1)) | (left_over << 1);
    return is_all_zero(faults);
  }
};

/// Returns the last vector of a row's terms: its values from `first` on, then `last`, then zeros.
template <class T>
OREFOLD_INLINE Vector<double, limb_lanes> last_terms(const T* values, Index first, Index columns, double factor,
                                                     double last) {
  const auto term = [&](Index column) {
    return column < columns ? factor * values[column] : (column == columns ? last : 0);
  };
  return Vector<double, limb_lanes>{term(first), term(first + 1), term(first + 2), term(first + 3)};
}

/// Returns whether every term fitted.
template <int fixed_count, bool undo, class T>
OREFOLD_INLINE bool split_into_limbs(const LimbsView sums, const T* values, double factor, double last) {
  constexpr int widest = lanes / 2;
  const Index whole = sums.width - limb_lanes;
  Index first = 0;
  bool fitted = true;
  if (widest > limb_lanes && whole >= widest) {
    LimbSplitter<widest, fixed_count, undo> wide;
    for (; first + widest <= whole; first += widest)
      wide.add(sums, first, load_doubles<widest>(values + first) * factor);
    fitted = wide.has_fitted();
  }
  LimbSplitter<limb_lanes, fixed_count, undo> narrow;
  for (; first < whole; first += limb_lanes) narrow.add(sums, first, load_doubles<limb_lanes>(values + first) * factor);
  narrow.add(sums, whole, last_terms(values, whole, sums.columns, factor, last));
  return fitted && narrow.has_fitted();
}

template <class T>
Index add_rows(const RowAddition<T>* rows, Index count) {
  for (Index row = 0; row < count; ++row) {
    const auto [sums, values, factor, last] = rows[row];
    if (sums.count == 0 || sums.lowest + sums.count - 1 > highest_rounded_limb) return row;
    const bool fitted = sums.count == 2   ? split_into_limbs<2, false>(sums, values, factor, last)
                        : sums.count == 3 ? split_into_limbs<3, false>(sums, values, factor, last)
                                          : split_into_limbs<0, false>(sums, values, factor, last);
    if (__builtin_expect(fitted, 1)) continue;
    split_into_limbs<0, true>(sums, values, factor, last);
    return row;
  }
  return count;
}

/// Adds the terms unless one of the sums would round. Taking the larger operand from a rounded sum is exact (Dekker),
/// so a sum that gives both operands back has lost nothing.
template <class Terms>
OREFOLD_INLINE bool add_if_exact(double* sums, Terms terms) {
  const auto before = load<Terms>(sums);
  const Terms after = before + terms;
  if (__builtin_expect(!is_all_zero((after - before != terms) | (after - terms != before)), 0)) return false;
  store(sums, after);
  return true;
}

/// Returns the column before which it has stopped, or -1 if it has added the whole row.
OREFOLD_INLINE Index add_row_plainly(const PlainSumsView table, const RowUpdate<float> row) {
  constexpr int widest = lanes / 2;
  double* sums = table.sums + row.key * table.stride;
  const Index whole = table.stride - limb_lanes;
  Index first = 0;
  for (; widest > limb_lanes && first + widest <= whole; first += widest) {
    if (!add_if_exact(sums + first, load_doubles<widest>(row.values + first) * row.weight)) return first;
  }
  for (; first < whole; first += limb_lanes) {
    if (!add_if_exact(sums + first, load_doubles<limb_lanes>(row.values + first) * row.weight)) return first;
  }
  return add_if_exact(sums + whole, last_terms(row.values, whole, table.columns, row.weight, row.weight)) ? -1 : whole;
}

inline Index add_plainly(const PlainSumsView& sums, const RowUpdate<float>* updates, Index count) {
  const PlainSumsView table = sums;
  for (Index row = 0; row < count; ++row) {
    const Index stop = add_row_plainly(table, updates[row]);
    if (stop < 0) continue;
    const auto [key, values, weight] = updates[row];
    for (Index column = 0; column < stop; ++column) table.sums[key * table.stride + column] -= weight * values[column];
    return row;
  }
  return count;
}

}  // namespace orefold::OREFOLD_TARGET
