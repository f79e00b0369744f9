#pragma once

// The inner loops of a product of sparse rows with a dense table, in the vectors of the CPU.

#include <algorithm>
#include <cstring>

#include "kernels/vectorised.hpp"

namespace orefold {

/// A table's lines are padded to multiples of this many values.
template <class Real>
inline constexpr Index line_unit = 64 / sizeof(Real);

/// A line of a table, and its factor.
template <class Real>
struct ScaledLine {
  const Real* line;
  Real factor;
};

namespace detail {

template <int bytes, int vectors, class Real>
void add_line_parts(const ScaledLine<Real>* lines, Index count, Index first, Real* sums) {
  using Vector [[gnu::vector_size(bytes)]] = Real;
  constexpr Index lanes = bytes / sizeof(Real);
  constexpr Index lines_ahead = 6;
  Vector totals[vectors];
  std::memcpy(totals, sums + first, sizeof totals);
  for (Index at = 0; at < count; ++at) {
    const Real* later = lines[std::min(at + lines_ahead, count - 1)].line + first;
#pragma GCC unroll 8
    for (int vector = 0; vector < vectors; ++vector) {
      if (vector * bytes % 64 == 0) __builtin_prefetch(later + vector * lanes);
      Vector values;
      std::memcpy(&values, lines[at].line + first + vector * lanes, bytes);
      totals[vector] += lines[at].factor * values;
    }
  }
  std::memcpy(sums + first, totals, sizeof totals);
}

template <int bytes, int vectors, class Real>
void add_lines_from(const ScaledLine<Real>* lines, Index count, Index first, Index width, Real* sums) {
  constexpr Index step = vectors * bytes / Index{sizeof(Real)};
  for (; first + step <= width; first += step) add_line_parts<bytes, vectors>(lines, count, first, sums);
  if constexpr (vectors > 1) add_lines_from<bytes, vectors - 1>(lines, count, first, width, sums);
}

}  // namespace detail

/// Adds the scaled lines to `sums` in order, with no fused operation. `width` is a multiple of `line_unit`.
template <class Real>
void add_lines(InstructionSet set, const ScaledLine<Real>* lines, Index count, Index width, Real* sums) {
  vectorised_by_width(set, [=]<int bytes> { detail::add_lines_from<bytes, 8>(lines, count, 0, width, sums); });
}

}  // namespace orefold
