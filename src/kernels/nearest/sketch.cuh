#pragma once

// Rows in half precision, laid out for the tensor cores. Eight more columns carry each row's norm and rounding error,
// so that the product of a query and a reference is itself a lower bound on half their squared distance.
// docs/exactness.md derives it.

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

/// The share of a squared norm that is left out to cover the rounding of the last step.
inline constexpr float norm_error = 0x1p-18F;

/// Upper bounds for one row, in the frame's units.
struct Spread {
  float length;  ///< Infinite for a row that was too long to fit.
  float error;
};

/// The most that half a squared distance can be, given the pair's product.
__device__ inline float upper_bound(float product, const Spread& query, const Spread& reference) {
  const float rounding = 2 * (query.error * reference.length + query.length * reference.error);
  const float norms = norm_error * (query.length * query.length + reference.length * reference.length);
  return fmaxf(product, 0) + rounding + norms + 0x1p-20F;
}

/// Where both sides are moved to: X = (row - origin) * scale. Any frame is correct, and a central one decides more.
class Frame {
 public:
  /// From a sample of the rows. `filter_scale` must hold for both sides.
  Frame(Budget& budget, const Vectors& rows, double filter_scale);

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
  Spread* spreads = nullptr;  ///< By position.
  int steps = 0;

  /// Of queries, from a position that starts a panel.
  SketchView from(Index position) const { return {chunks + position * steps * step_chunks, spreads + position, steps}; }
};

/// Room for the sketches of some rows.
class Sketch {
 public:
  Sketch(Budget& budget, Role role, Index count, int columns);

  static Index bytes_per_row(int columns) { return steps_for(columns) * step_chunks * sizeof(Chunk) + sizeof(Spread); }

  const SketchView& view() const { return view_; }

 private:
  Buffer memory_;
  SketchView view_;
};

/// How many rows to take at once, in whole panels, if each needs this much.
inline Index rows_to_sketch(const Budget& budget, Index row_bytes) {
  const Index room = std::min(budget.available() / 2, Index{4} << 30);
  return std::max<Index>(room / row_bytes / reference_panel, 1) * reference_panel;
}

/// The queries or the references of a search.
struct Side {
  Vectors vectors;
  Order order;
  SketchView sketch;
};

/// Queues the kernel that fills in the side's sketch, to the end of its last panel.
void draw_sketch(const Frame& frame, Role role, const Side& side);

}  // namespace orefold::gpu::nearest
