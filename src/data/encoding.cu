#include "data/encoding.cuh"

namespace orefold::gpu {
namespace {

template <class In, class Out>
__global__ void convert(Matrix rows, EncodingView encoding, Index features, Out* out) {
  for (Index item = first_item(); item < rows.rows * features; item += item_step()) {
    const Index row = item / features;
    const In* values = static_cast<const In*>(rows.data) + row * rows.row_stride;
    out[item] = static_cast<Out>(encoding.feature(values, rows.column_stride, item - row * features));
  }
}

template <class In, class Bin>
__global__ void find_bins(Matrix rows, EncodingView encoding, BinEdgesView bins, Index features, Bin* out) {
  for (Index item = first_item(); item < rows.rows * features; item += item_step()) {
    const Index row = item / features;
    const Index feature = item - row * features;
    const In* values = static_cast<const In*>(rows.data) + row * rows.row_stride;
    out[item] = static_cast<Bin>(bins.bin_of(feature, encoding.feature(values, rows.column_stride, feature)));
  }
}

__global__ void scale_rows(double* values, Index rows, Index columns) {
  for (Index row = first_item(); row < rows; row += item_step()) scale_to_unit_length(values + row * columns, columns);
}

template <class In>
__global__ void mark_rows(Matrix rows, const double* weights, std::uint8_t* dropped, double* new_weights) {
  for (Index row = first_item(); row < rows.rows; row += item_step()) {
    dropped[row] = has_missing<In>(rows, row);
    new_weights[row] = dropped[row] != 0 ? 0 : (weights != nullptr ? weights[row] : 1);
  }
}

__global__ void blank_rows(const std::uint8_t* dropped, Index rows, Index row_bytes, std::byte* output) {
  for (Index row = first_item(); row < rows; row += item_step()) {
    if (dropped[row] != 0) memset(output + row * row_bytes, 0xFF, row_bytes);
  }
}

}  // namespace

void encode_rows(Budget& budget, const Matrix& rows, const Encoding& encoding, void* out) {
  std::vector<Buffer> lists;
  const auto sent = [&]<class T>(const std::vector<T>& list) -> const T* {
    return list.empty() ? nullptr : lists.emplace_back(to_device(budget, list, "an encoding")).template data<T>();
  };
  const EncodingView view{sent(encoding.mean), sent(encoding.scale), sent(encoding.sources), sent(encoding.indicated),
                          sent(encoding.fill)};
  const Index features = encoding.output_columns(rows.columns);
  if (!encoding.bins.empty()) {
    const BinEdgesView bins = encoding.bins.view(sent);
    const auto bin = [&]<class In, class Bin>(In, Bin) {
      launch(find_bins<In, Bin>, grid_for(rows.rows * features), rows, view, bins, features, static_cast<Bin*>(out));
    };
    if (encoding.bins.type == Scalar::uint8) return visit_scalar(rows.type, [&](auto in) { bin(in, std::uint8_t{}); });
    return visit_scalar(rows.type, [&](auto in) { bin(in, std::uint16_t{}); });
  }
  const auto run = [&]<class In, class Out>(In, Out) {
    launch(convert<In, Out>, grid_for(rows.rows * features), rows, view, features, static_cast<Out*>(out));
  };
  if (encoding.output_type(rows.type) == Scalar::float32) return run(float{}, float{});
  visit_scalar(rows.type, [&](auto in) { run(in, double{}); });
  if (encoding.unit_length) launch(scale_rows, grid_for(rows.rows), static_cast<double*>(out), rows.rows, features);
}

void mark_dropped(const Matrix& rows, const double* weights, std::uint8_t* dropped, double* new_weights) {
  visit_scalar(rows.type,
               [&]<class In>(In) { launch(mark_rows<In>, grid_for(rows.rows), rows, weights, dropped, new_weights); });
}

void blank_dropped(const std::uint8_t* dropped, Index rows, Index row_bytes, std::byte* output) {
  launch(blank_rows, grid_for(rows), dropped, rows, row_bytes, output);
}

}  // namespace orefold::gpu
