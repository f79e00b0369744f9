#include <cuda_fp16.h>

#include <cmath>

#include "kernels/nearest/sketch.cuh"

namespace orefold::gpu::nearest {
namespace {

/// Halves below this are never stored, so nothing depends on how a tensor core treats them.
constexpr float least_half = 0x1p-14F;

/// One instruction may lose this share of the magnitudes that it adds up.
constexpr float step_error = 0x1p-19F;

/// Values are clamped to this, which keeps a row's length within 2^14 and can only shorten a distance.
double largest_value(int columns) {
  return std::ldexp(1.0, 14 - static_cast<int>(std::ceil(std::log2(columns) / 2)));
}

double median(std::vector<double>& values) {
  if (values.empty()) return 0;
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

/// Returns evenly spaced rows, without the absent ones.
template <class T>
std::vector<std::vector<T>> sample_of(const RowVectors& rows) {
  const Index count = std::min(rows.count, 31);
  const Index row_bytes = rows.columns * Index{sizeof(T)};
  const Index step = std::min<Index>(rows.count / count, std::max<Index>((Index{1} << 30) / row_bytes, 1));
  std::vector<T> values(count * rows.columns);
  check(cudaMemcpy2DAsync(values.data(), row_bytes, rows.values, step * row_bytes, row_bytes, count,
                          cudaMemcpyDeviceToHost, cudaStreamPerThread),
        "copy from the GPU");
  wait();
  std::vector<std::vector<T>> sample;
  for (auto row = values.begin(); row != values.end(); row += rows.columns) {
    if (std::none_of(row, row + rows.columns, is_missing<T>)) sample.emplace_back(row, row + rows.columns);
  }
  return sample;
}

/// Fills `origin` with medians, and returns how far a usual row strays from it in any one column.
template <class T>
double find_origin(const RowVectors& rows, std::vector<double>& origin) {
  const auto sample = sample_of<T>(rows);
  std::vector<double> values(sample.size());
  std::vector<double> strays(sample.size());
  for (int column = 0; column < rows.columns; ++column) {
    std::ranges::transform(sample, values.begin(), [&](const auto& row) { return row[column]; });
    origin[column] = median(values);
    for (std::size_t row = 0; row < sample.size(); ++row) {
      strays[row] = std::max(strays[row], std::abs(sample[row][column] - origin[column]));
    }
  }
  std::erase(strays, 0.0);
  return median(strays);
}

/// Tensor cores deal a panel's references out to a quad two at a time. This gives each thread 64 adjacent positions.
__device__ int position_in_panel(Role role, int place) {
  return role == Role::query ? place : 64 * (place % 8 / 2) + 2 * (place / 8) + place % 2;
}

__device__ Chunk chunk_of(const __half (&halves)[chunk_columns]) {
  Chunk chunk;
  memcpy(&chunk, halves, sizeof chunk);
  return chunk;
}

/// The arguments of the kernel that builds a sketch.
struct SketchJob {
  SearchSide side;
  Role role;
  const double* origin;
  double scale;
  double largest;
};

/// Rounds one row to half precision a chunk at a time, and accumulates its norm and its rounding error.
struct RowEncoder {
  double norm = 0;
  float squared_error = 0;  ///< This is the squared length of the rounding error.
  bool is_clamped = false;
  bool is_absent = false;

  template <class T>
  __device__ Chunk encode(const SketchJob& job, const T* row, int first) {
    __half halves[chunk_columns];
#pragma unroll
    for (int item = 0; item < chunk_columns; ++item) {
      const int column = first + item;
      const bool is_inside = column < job.side.vectors.columns;
      const double moved = is_inside ? (row[column] - __ldg(job.origin + column)) * job.scale : 0;
      is_absent |= is_missing(moved);
      is_clamped |= fabs(moved) > job.largest;
      const double kept = fmin(fmax(moved, -job.largest), job.largest);
      norm = fma(kept, kept, norm);
      const auto value = static_cast<float>(job.role == Role::query ? -kept : kept);
      halves[item] = __float2half_rn(fabsf(value) < least_half ? 0 : value);
      const float lost = value - __half2float(halves[item]);
      squared_error = fmaf(lost, lost, squared_error);
    }
    return chunk_of(halves);
  }

  __device__ void join(int other_lane) {
    norm += __shfl_xor_sync(all_lanes, norm, other_lane);
    squared_error += __shfl_xor_sync(all_lanes, squared_error, other_lane);
    is_clamped |= __shfl_xor_sync(all_lanes, is_clamped, other_lane) != 0;
    is_absent |= __shfl_xor_sync(all_lanes, is_absent, other_lane) != 0;
  }

  /// Both bounds are halves, rounded up.
  __device__ RowBounds row_bounds(int steps) const {
    const auto as_half = [](float value) { return __half2float(__float2half_ru(value)); };
    const float length = as_half(1.001F * sqrtf(static_cast<float>(norm)) + least_half);
    const float summing = expm1f(1.05F * step_error * static_cast<float>(steps));
    return {length, as_half(1.01F * (sqrtf(squared_error) + (0x1p-23F + summing / 2) * length) + least_half)};
  }

  /// Returns the extra columns. They hold the norm in three parts, rounded down, which meet their units on the other
  /// side, and then the error and the length.
  __device__ Chunk last_chunk(Role role, const RowBounds& row_bounds) const {
    constexpr float units[] = {0x1p13F, 0x1p3F, 0x1p-7F};
    const bool is_query = role == Role::query;
    __half halves[chunk_columns];
    double left = (1 - double{norm_error}) * norm / 2;
#pragma unroll
    for (int part = 0; part < 3; ++part) {
      const float wanted = __double2float_rd(left / units[part]);
      const __half digit = __float2half_rd(wanted < least_half ? 0 : wanted);
      left -= double{__half2float(digit)} * units[part];
      const __half stored = is_absent ? __float2half_rn(HUGE_VALF) : digit;
      halves[part] = is_query ? stored : __float2half_rn(units[part]);
      halves[3 + part] = is_query ? __float2half_rn(units[part]) : stored;
    }
    halves[6] = __float2half_rn(is_query ? -row_bounds.error : row_bounds.length);
    halves[7] = __float2half_rn(is_query ? -row_bounds.length : row_bounds.error);
    return chunk_of(halves);
  }
};

/// A warp takes eight rows, and four chunks of each at a time.
__global__ void sketch_rows(const __grid_constant__ SketchJob job, Index padded_count) {
  constexpr int rows_per_warp = 8;
  constexpr int lanes_per_row = warp_size / rows_per_warp;
  const auto& [vectors, order, sketch] = job.side;
  const int panel = panel_of(job.role);
  const int last = sketch.steps * step_chunks - 1;
  for (Index item = first_item(); item < padded_count * lanes_per_row; item += item_step()) {
    const Index slot = item / warp_size * rows_per_warp + lane() % rows_per_warp;
    const auto place = static_cast<int>(slot & (panel - 1));
    const auto position = static_cast<int>(slot - place) + position_in_panel(job.role, place);
    Chunk* chunks = sketch.chunks + (slot - place) * (last + 1) + place;

    RowEncoder encoder{.is_absent = position >= order.count};
    vectors.visit(order.at(min(position, order.count - 1)), [&](const auto* row) {
      for (int chunk = lane() / rows_per_warp; chunk < last; chunk += lanes_per_row) {
        chunks[Index{chunk} * panel] = encoder.encode(job, row, chunk * chunk_columns);
      }
    });
    encoder.join(rows_per_warp);
    encoder.join(2 * rows_per_warp);
    if (lane() >= rows_per_warp) continue;
    const RowBounds row_bounds = encoder.row_bounds(sketch.steps);
    chunks[Index{last} * panel] = encoder.last_chunk(job.role, row_bounds);
    sketch.bounds[position] = {encoder.is_clamped ? HUGE_VALF : row_bounds.length, row_bounds.error};
  }
}

}  // namespace

SketchFrame::SketchFrame(Budget& budget, const RowVectors& rows, double filter_scale) : filter_scale_(filter_scale) {
  std::vector<double> origin(rows.columns);
  const double stray = visit_real(rows.type, [&]<class T>(T) { return find_origin<T>(rows, origin); });
  origin_ = to_device(budget, origin, "an origin");
  // Rows may stray 256 times farther than usual. The scale must not resolve differences whose squares underflow.
  const double room = std::max(stray > 0 ? 256 * stray : 0x1p42 / filter_scale, 0x1p-400);
  scale_ = std::ldexp(largest_value(rows.columns), -std::ilogb(room) - 1);
}

Sketch::Sketch(Budget& budget, Role role, Index count, int columns) {
  const Index padded = round_up(count, panel_of(role));
  memory_ = budget.allocate(padded * bytes_per_row(columns), "rows in half precision");
  const int steps = steps_for(columns);
  auto* chunks = memory_.data<Chunk>();
  view_ = {chunks, reinterpret_cast<RowBounds*>(chunks + padded * steps * step_chunks), steps};
}

void build_sketch(const SketchFrame& frame, Role role, const SearchSide& side) {
  const Index padded = round_up(side.order.count, panel_of(role));
  const SketchJob job{side, role, frame.origin(), frame.scale(), largest_value(side.vectors.columns)};
  launch(sketch_rows, grid_for(4 * padded), job, padded);
}

}  // namespace orefold::gpu::nearest
