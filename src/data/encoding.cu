#include "data/encoding.cuh"

namespace orefold::gpu {
namespace {

template <class In, class Out>
__global__ void convert(Matrix rows, const double* mean, const double* scale, Out* out) {
  for (Index item = first_item(); item < rows.rows * rows.columns; item += item_step()) {
    const Index row = item / rows.columns;
    const Index column = item - row * rows.columns;
    const In stored = static_cast<const In*>(rows.data)[row * rows.row_stride + column * rows.column_stride];
    const auto value = static_cast<double>(stored);
    out[item] = static_cast<Out>(mean == nullptr ? value : standardized(value, mean[column], scale[column]));
  }
}

__global__ void scale_rows(double* values, Index rows, Index columns) {
  for (Index row = first_item(); row < rows; row += item_step()) scale_to_unit_length(values + row * columns, columns);
}

}  // namespace

void encode_rows(Budget& budget, const Matrix& rows, const Encoding& encoding, void* out) {
  Buffer mean;
  Buffer scale;
  if (!encoding.mean.empty()) {
    mean = to_device(budget, encoding.mean, "column means");
    scale = to_device(budget, encoding.scale, "column scales");
  }
  const auto run = [&]<class In, class Out>(In, Out) {
    launch(convert<In, Out>, grid_for(rows.rows * rows.columns), rows, mean.data<double>(), scale.data<double>(),
           static_cast<Out*>(out));
  };
  if (encoding.output_type(rows.type) == Scalar::float32) return run(float{}, float{});
  visit_scalar(rows.type, [&](auto in) { run(in, double{}); });
  if (encoding.unit_length) launch(scale_rows, grid_for(rows.rows), static_cast<double*>(out), rows.rows, rows.columns);
}

}  // namespace orefold::gpu
