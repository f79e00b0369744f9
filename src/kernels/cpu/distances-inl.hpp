#pragma once

// These kernels compute `squared_distance` with its four partial sums in one vector, and several centres in flight.

#include "kernels/cpu/kernels.hpp"
#include "kernels/cpu/simd-inl.hpp"
#include "kernels/distance.hpp"

namespace orefold::OREFOLD_TARGET {

/// Measures `count` centres, which start at `centre_at(0)` and so on.
template <int count, class T, class CentreAt>
OREFOLD_INLINE void measure(const T* row, CentreAt centre_at, Index columns, double* out) {
  using Lanes = Vector<double, distance_lanes>;
  if (columns < distance_lanes) {
    for (int centre = 0; centre < count; ++centre) out[centre] = squared_distance(row, centre_at(centre), columns);
    return;
  }
  Lanes sums[count] = {};
  Index first = 0;
  for (; first + distance_lanes <= columns; first += distance_lanes) {
    const Lanes values = load_doubles<distance_lanes>(row + first);
    OREFOLD_UNROLL
    for (int centre = 0; centre < count; ++centre) {
      sums[centre] =
          add_squared_difference(sums[centre], values, load_doubles<distance_lanes>(centre_at(centre) + first));
    }
  }
  OREFOLD_UNROLL
  for (int centre = 0; centre < count; ++centre) {
    const auto with_tail = [&](int lane) {
      const Index column = first + lane;
      if (column >= columns) return sums[centre][lane];
      return add_squared_difference<double>(sums[centre][lane], row[column], centre_at(centre)[column]);
    };
    out[centre] = join_lanes(with_tail(0), with_tail(1), with_tail(2), sums[centre][3]);
  }
}

template <int count, class T>
OREFOLD_INLINE void measure_adjacent(const T* row, const double* centres, Index columns, double* out) {
  measure<count>(row, [&](int centre) { return centres + centre * columns; }, columns, out);
}

template <class T>
void distances_to_all(const CentresView& centres, const T* row, double* out) {
  constexpr int in_flight = 4;
  const Index columns = centres.columns;
  Index centre = 0;
  for (; centre + in_flight <= centres.count; centre += in_flight) {
    measure_adjacent<in_flight>(row, centres.values + centre * columns, columns, out + centre);
  }
  for (; centre < centres.count; ++centre)
    measure_adjacent<1>(row, centres.values + centre * columns, columns, out + centre);
}

template <class T>
void distances_to_own(const CentresView& centres, const T* rows, Index count, const Label* labels, double* out) {
  const Index columns = centres.columns;
  for (Index row = 0; row < count; ++row) {
    measure_adjacent<1>(rows + row * columns, centres.values + labels[row] * columns, columns, out + row);
  }
}

template <class T>
Label nearest_exactly(const CentresView& centres, const T* row) {
  constexpr Index chunk = 64;
  double distances[chunk];
  double least = __builtin_inf();
  Index nearest = 0;
  for (Index first = 0; first < centres.count; first += chunk) {
    const Index count = minimum(chunk, centres.count - first);
    distances_to_all({centres.values + first * centres.columns, count, centres.columns}, row, distances);
    for (Index index = 0; index < count; ++index) {
      nearest = distances[index] < least ? first + index : nearest;
      least = minimum(distances[index], least);
    }
  }
  return static_cast<Label>(nearest);
}

}  // namespace orefold::OREFOLD_TARGET
