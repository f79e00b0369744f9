#pragma once

// This file holds centres on a GPU, and measures the exact distances to them.

#include "core/context.hpp"
#include "core/cuda.cuh"
#include "kernels/distance.hpp"
#include "kernels/points.hpp"

namespace orefold::gpu {

/// The filter's tables have zeros up to a multiple of this many columns, and padding up to a multiple of this many
/// centres, so that no search tests an edge.
inline constexpr int column_padding = 16;
inline constexpr int centre_padding = 64;

/// The view of DeviceCentres that kernels take.
struct CentresView {
  int count;
  int columns;
  int stride;  ///< This is the count with its padding.
  double scale;
  float row_error;
  const float* origin;
  const float* values;  ///< [column][stride]; see FilterTables.
  const float* bias;
  const float* slack;
  const double* by_column;  ///< Holds the centres themselves, as [column][count].
};

/// A GPU's copy of the centres in float64, and of their tables for the float32 filter.
class DeviceCentres {
 public:
  /// `scale` comes from `filter_scale`.
  DeviceCentres(Context& context, Budget& budget, const Points& centres, double scale);

  const CentresView& view() const { return view_; }

  /// Writes each row's squared distance to the centre with its label.
  template <class T>
  void distances_to_own(const T* rows, Index count, const Label* labels, double* out) const;

  /// Writes each row's distance, not squared, to every centre.
  template <class T, class Out>
  void distances_to_all(const T* rows, Index count, Out* out) const;

 private:
  CentresView view_{};
  Buffer tables_;
  Buffer exact_;
};

/// Returns the exact nearest centre to one row. A whole warp calls it, and every lane gets the answer.
template <class T>
__device__ Label nearest_exactly(const CentresView& centres, const T* row) {
  double least = HUGE_VAL;
  Label nearest = centres.count;
  for (Label centre = lane(); centre < centres.count; centre += warp_size) {
    const double distance = squared_distance(row, centres.by_column + centre, centres.columns, centres.count);
    if (distance < least) {
      least = distance;
      nearest = centre;
    }
  }
  for (int step = warp_size / 2; step > 0; step /= 2) {
    const double distance = __shfl_xor_sync(all_lanes, least, step);
    const Label centre = __shfl_xor_sync(all_lanes, nearest, step);
    if (distance < least || (distance == least && centre < nearest)) {
      least = distance;
      nearest = centre;
    }
  }
  return nearest;
}

}  // namespace orefold::gpu
