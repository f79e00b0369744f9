#pragma once

// These dot products have eight partial sums and no fused multiply-add, so they give the same bits on every target.

#include "kernels/cpu/simd-inl.hpp"

namespace orefold::OREFOLD_TARGET {

template <int count>
OREFOLD_INLINE void dots_together(const double* other, const double* rows, Index stride, Index size, double* out) {
  constexpr int partials = 8;
  constexpr int width = lanes / 2;
  Doubles sums[count][partials / width] = {};
  Index first = 0;
  for (; first + partials <= size; first += partials) {
    OREFOLD_UNROLL
    for (int item = 0; item < count * partials / width; ++item) {
      const Index column = first + item / count * width;
      sums[item % count][item / count] +=
          load<Doubles>(other + column) * load<Doubles>(rows + item % count * stride + column);
    }
  }
  OREFOLD_UNROLL
  for (int row = 0; row < count; ++row) {
    double total = 0;
    for (Index column = first; column < size; ++column) total += other[column] * rows[row * stride + column];
    OREFOLD_UNROLL
    for (int partial = 0; partial < partials; ++partial) total += sums[row][partial / width][partial % width];
    out[row] = total;
  }
}

inline void dots(const double* other, const double* rows, Index stride, Index count, Index size, double* out) {
  constexpr int in_flight = lanes / 2;
  Index row = 0;
  for (; row + in_flight <= count; row += in_flight) {
    dots_together<in_flight>(other, rows + row * stride, stride, size, out + row);
  }
  for (; row < count; ++row) dots_together<1>(other, rows + row * stride, stride, size, out + row);
}

}  // namespace orefold::OREFOLD_TARGET
