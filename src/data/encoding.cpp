#include "data/encoding.hpp"

#include <cstring>

#include "data/table.hpp"

namespace orefold {
namespace {

template <class In, class Out>
void encode(const Matrix& rows, const Encoding& encoding, Out* out) {
  const Index columns = rows.columns;
  if (encoding.mean.empty() && !encoding.unit_length && rows.column_stride == 1 && rows.row_stride == columns) {
    const In* values = static_cast<const In*>(rows.data);
    for (Index item = 0; item < rows.rows * columns; ++item)
      out[item] = static_cast<Out>(static_cast<double>(values[item]));
    return;
  }
  for (Index row = 0; row < rows.rows; ++row, out += columns) {
    const In* values = static_cast<const In*>(rows.data) + row * rows.row_stride;
    const auto value = [&](Index column) { return static_cast<double>(values[column * rows.column_stride]); };
    if (encoding.mean.empty()) {
      for (Index column = 0; column < columns; ++column) out[column] = static_cast<Out>(value(column));
    } else {
      for (Index column = 0; column < columns; ++column) {
        out[column] = static_cast<Out>(standardized(value(column), encoding.mean[column], encoding.scale[column]));
      }
    }
    if constexpr (std::is_same_v<Out, double>) {
      if (encoding.unit_length) scale_to_unit_length(out, columns);
    }
  }
}

}  // namespace

void encode_rows(const Matrix& rows, const Encoding& encoding, void* out) {
  if (rows.rows == 0) return;
  if (encoding.is_identity() && is_plain(rows)) {
    std::memcpy(out, rows.data, rows.rows * rows.columns * size_of(rows.type));
  } else if (encoding.output_type(rows.type) == Scalar::float32) {
    encode<float>(rows, encoding, static_cast<float*>(out));
  } else {
    visit_scalar(rows.type, [&]<class In>(In) { encode<In>(rows, encoding, static_cast<double*>(out)); });
  }
}

std::vector<double> encoded_as_doubles(const Matrix& rows, const Encoding& encoding) {
  return visit_real(encoding.output_type(rows.type), [&]<class T>(T) {
    std::vector<T> values(rows.rows * rows.columns);
    encode_rows(rows, encoding, values.data());
    return std::vector<double>(values.begin(), values.end());
  });
}

}  // namespace orefold
