#include "data/encoding.hpp"

#include <cstring>

#include "data/table.hpp"

namespace orefold {
namespace {

EncodingView view_of(const Encoding& encoding) {
  return {host_arrays(encoding.mean), host_arrays(encoding.scale), host_arrays(encoding.sources),
          host_arrays(encoding.indicated), host_arrays(encoding.fill)};
}

template <class In, class Out>
void encode(const Matrix& rows, const Encoding& encoding, Out* out) {
  const Index columns = encoding.output_columns(rows.columns);
  if (encoding.keeps_values() && rows.column_stride == 1 && rows.row_stride == columns) {
    const In* values = static_cast<const In*>(rows.data);
    for (Index item = 0; item < rows.rows * columns; ++item)
      out[item] = static_cast<Out>(static_cast<double>(values[item]));
    return;
  }
  const EncodingView view = view_of(encoding);
  const EncodingView scaling{view.mean, view.scale, nullptr, nullptr, nullptr};
  for (Index row = 0; row < rows.rows; ++row, out += columns) {
    const In* values = static_cast<const In*>(rows.data) + row * rows.row_stride;
    const auto write = [&](const EncodingView& how) {
      for (Index column = 0; column < columns; ++column) {
        out[column] = static_cast<Out>(how.feature(values, rows.column_stride, column));
      }
    };
    if (view.sources == nullptr && view.fill == nullptr) {
      write(scaling);  // With those known to be null, the loop vectorises.
    } else {
      write(view);
    }
    if constexpr (std::is_same_v<Out, double>) {
      if (encoding.unit_length) scale_to_unit_length(out, columns);
    }
  }
}

template <class In, class Bin>
void encode_as_bins(const Matrix& rows, const Encoding& encoding, Bin* out) {
  const Index features = encoding.output_columns(rows.columns);
  const EncodingView view = view_of(encoding);
  const BinEdgesView bins = encoding.bins.view(host_arrays);
  for (Index row = 0; row < rows.rows; ++row) {
    const In* values = static_cast<const In*>(rows.data) + row * rows.row_stride;
    for (Index feature = 0; feature < features; ++feature) {
      *out++ = static_cast<Bin>(bins.bin_of(feature, view.feature(values, rows.column_stride, feature)));
    }
  }
}

}  // namespace

void encode_rows(const Matrix& rows, const Encoding& encoding, void* out) {
  if (rows.rows == 0) return;
  if (encoding.is_identity() && is_plain(rows)) {
    std::memcpy(out, rows.data, rows.rows * rows.columns * size_of(rows.type));
  } else if (!encoding.bins.empty()) {
    visit_scalar(rows.type, [&]<class In>(In) {
      visit_bin(encoding.bins.type,
                [&]<class Bin>(Bin) { encode_as_bins<In>(rows, encoding, static_cast<Bin*>(out)); });
    });
  } else if (encoding.output_type(rows.type) == Scalar::float32) {
    encode<float>(rows, encoding, static_cast<float*>(out));
  } else {
    visit_scalar(rows.type, [&]<class In>(In) { encode<In>(rows, encoding, static_cast<double*>(out)); });
  }
}

std::vector<double> encoded_as_doubles(const Matrix& rows, const Encoding& encoding) {
  const auto encode_as = [&]<class T>(T) {
    std::vector<T> values(rows.rows * encoding.output_columns(rows.columns));
    encode_rows(rows, encoding, values.data());
    return std::vector<double>(values.begin(), values.end());
  };
  const Scalar type = encoding.output_type(rows.type);
  return encoding.bins.empty() ? visit_real(type, encode_as) : visit_bin(type, encode_as);
}

void mark_dropped(const Matrix& rows, const double* weights, std::uint8_t* dropped, double* new_weights) {
  visit_scalar(rows.type, [&]<class In>(In) {
    for (Index row = 0; row < rows.rows; ++row) dropped[row] = has_missing<In>(rows, row);
  });
  for (Index row = 0; row < rows.rows; ++row) {
    new_weights[row] = dropped[row] != 0 ? 0 : (weights != nullptr ? weights[row] : 1);
  }
}

void blank_dropped(const std::uint8_t* dropped, Index rows, Index row_bytes, std::byte* output) {
  for (Index row = 0; row < rows; ++row) {
    if (dropped[row] != 0) std::memset(output + row * row_bytes, 0xFF, row_bytes);
  }
}

}  // namespace orefold
