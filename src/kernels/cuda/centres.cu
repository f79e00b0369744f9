#include "kernels/cuda/row_stage.cuh"
#include "kernels/filter_tables.hpp"

namespace orefold::gpu {
namespace {

constexpr int line_bytes = 128;

/// Computes `squared_distance` from a cache line of the row at a time. If `staged`, one line holds the whole row.
template <class T, bool staged>
__global__ void __launch_bounds__(search_threads)
    measure_own(CentresView centres, RowsView<T> rows, int count, const Label* __restrict__ labels, double* out) {
  constexpr int together = line_bytes / sizeof(T);
  extern __shared__ uint4 room_for_rows[];
  const RowStage<T, together, 1> stage(rows, room_for_rows);
  for (Index item = first_item(); item < round_up(count, warp_size); item += item_step()) {
    const int row = min(static_cast<int>(item), count - 1);
    const double* centre = centres.by_column + labels[row];
    double sums[distance_lanes] = {};
    for (int first = 0; first < rows.columns; first += together) {
      T values[together];
      if constexpr (staged) {
        stage.fetch({row});
        stage.read(0, row, values);
      } else {
        rows.load(row, first, values);
      }
#pragma unroll
      for (int column = 0; column < together; ++column) {
        // Past the end both sides are zero, which adds nothing and keeps branches from holding up the loads.
        const double target = first + column < rows.columns ? __ldg(centre + Index{first + column} * centres.count) : 0;
        double& sum = sums[column % distance_lanes];
        sum = add_squared_difference<double>(sum, values[column], target);
      }
    }
    if (item < count) out[row] = join_lanes(sums[0], sums[1], sums[2], sums[3]);
  }
}

template <class T, class Out>
__global__ void measure_all(CentresView centres, const T* rows, Index count, Out* out) {
  for (Index item = first_item(); item < count * centres.count; item += item_step()) {
    const T* row = rows + item / centres.count * centres.columns;
    const double* centre = centres.by_column + item % centres.count;
    out[item] = static_cast<Out>(sqrt(squared_distance(row, centre, centres.columns, centres.count)));
  }
}

}  // namespace

DeviceCentres::DeviceCentres(Context& context, Budget& budget, const Points& centres, double scale) {
  const FilterTables tables(context, centres, scale, centre_padding);
  const Index count = centres.count();
  const Index columns = centres.columns;
  const Index stride = tables.padded_count;
  const Index padded_columns = round_up(columns, column_padding);

  // One copy carries all of the float tables: the origin, bias, slack and values.
  std::vector<float> packed(padded_columns + (2 + padded_columns) * stride);
  std::ranges::copy(tables.origin, packed.begin());
  std::ranges::copy(tables.bounds.bias, &packed[padded_columns]);
  std::ranges::copy(tables.bounds.slack, &packed[padded_columns + stride]);
  std::vector<double> by_column(centres.values.size());
  context.for_ranges(count, 100 * columns, [&](Index first, Index last) {
    for (Index column = 0; column < columns; ++column) {
      for (Index centre = first; centre < last; ++centre) {
        packed[padded_columns + (2 + column) * stride + centre] = tables.values[centre * columns + column];
        by_column[column * count + centre] = centres[centre][column];
      }
    }
  });
  tables_ = to_device(budget, packed, "the centres");
  exact_ = to_device(budget, by_column, "the centres");

  const float* bias = tables_.data<float>() + padded_columns;
  view_ = {.count = static_cast<int>(count),
           .columns = static_cast<int>(columns),
           .stride = static_cast<int>(stride),
           .scale = scale,
           .row_error = tables.bounds.row_error,
           .origin = tables_.data<float>(),
           .values = bias + 2 * stride,
           .bias = bias,
           .slack = bias + stride,

           .by_column = exact_.data<double>()};
}

template <class T>
void DeviceCentres::distances_to_own(const T* rows, Index count, const Label* labels, double* out) const {
  const Index row_bytes = view_.columns * Index{sizeof(T)};
  const bool staged = row_bytes > line_bytes / 2 && row_bytes <= line_bytes;
  const Grid grid{divide_up(count, search_threads), search_threads,
                  staged ? RowStage<T, line_bytes / sizeof(T), 1>::shared_bytes : 0};
  launch(staged ? measure_own<T, true> : measure_own<T, false>, grid, view_, RowsView<T>(rows, view_.columns),
         static_cast<int>(count), labels, out);
}

template <class T, class Out>
void DeviceCentres::distances_to_all(const T* rows, Index count, Out* out) const {
  launch(measure_all<T, Out>, grid_for(count * view_.count), view_, rows, count, out);
}

template void DeviceCentres::distances_to_own(const float*, Index, const Label*, double*) const;
template void DeviceCentres::distances_to_own(const double*, Index, const Label*, double*) const;
template void DeviceCentres::distances_to_all(const float*, Index, float*) const;
template void DeviceCentres::distances_to_all(const float*, Index, double*) const;
template void DeviceCentres::distances_to_all(const double*, Index, float*) const;
template void DeviceCentres::distances_to_all(const double*, Index, double*) const;

}  // namespace orefold::gpu
