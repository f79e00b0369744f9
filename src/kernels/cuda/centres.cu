#include "kernels/cuda/search.cuh"
#include "kernels/filter_tables.hpp"

namespace orefold::gpu {
namespace {

/// Writes [row][column] as [column][stride], leaving the padding alone.
template <class T>
__global__ void transpose(const T* from, Index rows, Index columns, Index stride, T* to) {
  for (Index item = first_item(); item < rows * columns; item += item_step()) {
    to[item / rows * stride + item % rows] = from[item % rows * columns + item / rows];
  }
}

/// `squared_distance`, with the row in wide loads.
template <class T>
__global__ void measure_own(CentresView centres, RowsView<T> rows, int count, const Label* __restrict__ labels,
                            double* out) {
  constexpr int together = 128 / sizeof(T);
  for (int row = first_item(); row < count; row += item_step()) {
    const double* centre = centres.by_column + labels[row];
    double sums[distance_lanes] = {};
    for (int first = 0; first < rows.columns; first += together) {
      T values[together];
      rows.load(row, first, values);
#pragma unroll
      for (int column = 0; column < together; ++column) {
        if (first + column >= rows.columns) break;
        double& sum = sums[column % distance_lanes];
        sum =
            add_squared_difference<double>(sum, values[column], __ldg(centre + Index{first + column} * centres.count));
      }
    }
    out[row] = join_lanes(sums[0], sums[1], sums[2], sums[3]);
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
  FilterTables tables(context, centres, scale, centre_padding);
  const Index count = centres.count();
  const Index columns = centres.columns;
  const Index stride = tables.padded_count;
  const Index padded_columns = round_up(columns, column_padding);

  // One copy carries all of the float tables: the origin, bias, slack and row-major values.
  std::vector<float> packed = std::move(tables.origin);
  packed.resize(padded_columns);
  for (const auto* table : {&tables.bounds.bias, &tables.bounds.slack, &tables.values}) {
    packed.insert(packed.end(), table->begin(), table->end());
  }
  tables_ = to_device(budget, packed, "the centres");
  exact_ = to_device(budget, centres.values, "the centres");
  const Index value_bytes = padded_columns * stride * Index{sizeof(float)};
  transposed_ = budget.allocate(value_bytes + count * columns * Index{sizeof(double)}, "the centres");

  const float* bias = tables_.data<float>() + padded_columns;
  auto* values = transposed_.data<float>();
  auto* by_column = reinterpret_cast<double*>(transposed_.data() + value_bytes);
  clear(values, value_bytes);
  launch(transpose<float>, grid_for(count * columns), bias + 2 * stride, count, columns, stride, values);
  launch(transpose<double>, grid_for(count * columns), exact_.data<double>(), count, columns, count, by_column);
  view_ = {.count = static_cast<int>(count),
           .columns = static_cast<int>(columns),
           .stride = static_cast<int>(stride),
           .scale = scale,
           .row_error = tables.bounds.row_error,
           .origin = tables_.data<float>(),
           .values = values,
           .bias = bias,
           .slack = bias + stride,

           .by_column = by_column};
}

template <class T>
void DeviceCentres::distances_to_own(const T* rows, Index count, const Label* labels, double* out) const {
  launch(measure_own<T>, grid_for(count), view_, RowsView<T>(rows, view_.columns), static_cast<int>(count), labels,
         out);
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
