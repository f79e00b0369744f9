#pragma once

// A sketch holds rows in half precision, laid out for the tensor cores. Eight more columns carry each row's norm and
// rounding error, so that the product of a query and a reference is itself a lower bound on half their squared
// distance. docs/exactness.md derives it.

#include "kernels/nearest/vectors.cuh"

namespace orefold::gpu::nearest {

enum class Role : std::uint8_t { query, reference };

/// A sketch is [panel][chunk][row of the panel], and a chunk is eight halves. One instruction takes a step of two.
using Chunk = uint4;
inline constexpr int chunk_columns = 8;
inline constexpr int step_chunks = 2;
inline constexpr int query_panel = 128;
inline constexpr int reference_panel = 256;

__host__ __device__ constexpr int panel_of(Role role) {
  return role == Role::query ? query_panel : reference_panel;
}

__host__ __device__ constexpr int steps_for(int columns) {
  const int chunks = (columns + chunk_columns - 1) / chunk_columns + 1;
  return (chunks + step_chunks - 1) / step_chunks;
}

/// This share of a squared norm is left out, to cover the rounding of the last step.
inline constexpr float norm_error = 0x1p-18F;

/// Upper bounds on one row's length and on its rounding error, in the frame's units.
struct RowBounds {
  float length;  ///< It is infinite for a row that was too long to fit.
  float error;
};

/// Returns an upper bound on half a pair's squared distance, given its product.
__device__ inline float upper_bound(float product, const RowBounds& query, const RowBounds& reference) {
  const float rounding = 2 * (query.error * reference.length + query.length * reference.error);
  const float norms = norm_error * (query.length * query.length + reference.length * reference.length);
  return fmaxf(product, 0) + rounding + norms + 0x1p-20F;
}

/// The origin and scale that both sides share: X = (row - origin) * scale. Any frame is correct, and a central one
/// decides more.
class SketchFrame {
 public:
  /// Chooses the frame from a sample of the rows. `filter_scale` must hold for both sides.
  SketchFrame(Budget& budget, const RowVectors& rows, double filter_scale);

  const double* origin() const { return origin_.data<double>(); }
  double scale() const { return scale_; }
  double filter_scale() const { return filter_scale_; }

 private:
  Buffer origin_;
  double scale_;
  double filter_scale_;
};

struct SketchView {
  Chunk* chunks = nullptr;
  RowBounds* bounds = nullptr;  ///< They are indexed by position.
  int steps = 0;

  /// Returns the rest of a sketch of queries, from a position that starts a panel.
  SketchView from(Index position) const { return {chunks + position * steps * step_chunks, bounds + position, steps}; }
};

/// The GPU memory for a sketch of some rows.
class Sketch {
 public:
  Sketch(Budget& budget, Role role, Index count, int columns);

  static Index bytes_per_row(int columns) {
    return steps_for(columns) * step_chunks * sizeof(Chunk) + sizeof(RowBounds);
  }

  const SketchView& view() const { return view_; }

 private:
  Buffer memory_;
  SketchView view_;
};

/// Returns how many rows to take at once, in whole panels, if each needs `row_bytes`.
inline Index rows_to_sketch(const Budget& budget, Index row_bytes) {
  const Index room = std::min(budget.available() / 2, Index{4} << 30);
  return std::max<Index>(room / row_bytes / reference_panel, 1) * reference_panel;
}

/// The queries or the references of a search.
struct SearchSide {
  RowVectors vectors;
  RowSelection order;
  SketchView sketch;
};

/// Queues the kernel that fills in the side's sketch, to the end of its last panel.
void build_sketch(const SketchFrame& frame, Role role, const SearchSide& side);

}  // namespace orefold::gpu::nearest
