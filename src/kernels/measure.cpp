#include "kernels/measure.hpp"

#include "kernels/screens.hpp"
#include "kernels/vectorised.hpp"

namespace orefold {
namespace {

/// Measures `rows` of a tile's rows, whose sums all fit in registers.
template <int rows, class MetricTerms, class T>
void measure_rows_of_tile(const MetricTerms& terms, const double* query, const T* tile, Index columns, double* keys) {
  double sums[distance_lanes][rows] = {};
  const auto add = [&](int lane, Index column) {
    const double value = query[column];
    const T* values = tile + column * direct_tile_rows;
#pragma GCC unroll 1
    for (int row = 0; row < rows; ++row) sums[lane][row] = terms.join(sums[lane][row], terms.term(value, values[row]));
  };
  Index first = 0;
  for (; first + distance_lanes <= columns; first += distance_lanes) {
#pragma GCC unroll 4
    for (int lane = 0; lane < distance_lanes; ++lane) add(lane, first + lane);
  }
#pragma GCC unroll 3
  for (int lane = 0; lane < distance_lanes - 1; ++lane) {
    if (first + lane < columns) add(lane, first + lane);
  }
  for (int row = 0; row < rows; ++row) keys[row] = terms.key({sums[0][row], sums[1][row], sums[2][row], sums[3][row]});
}

}  // namespace

template <class T>
void measure_tile(InstructionSet set, const Measure& measure, const double* query, const T* tile, Index columns,
                  double* keys) {
  measure.visit([&](const auto& terms) {
    vectorised_by_width(set, [=]<int bytes> {
      constexpr int rows = bytes / sizeof(double);
      for (int first = 0; first < direct_tile_rows; first += rows)
        measure_rows_of_tile<rows>(terms, query, tile + first, columns, keys + first);
    });
  });
}

template void measure_tile(InstructionSet, const Measure&, const double*, const float*, Index, double*);
template void measure_tile(InstructionSet, const Measure&, const double*, const double*, Index, double*);

}  // namespace orefold
