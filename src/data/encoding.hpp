#pragma once

// Turns rows of any type and layout into the plain floats or bins that steps compute on, with the same bits on every
// device.

#include <cmath>
#include <vector>

#include "data/bin_edges.hpp"

namespace orefold {

/// A transformation of columns into features. Each list has an entry for each feature, or is empty.
struct Encoding {
  std::vector<double> mean{};
  std::vector<double> scale{};
  bool unit_length = false;  ///< Scales each row to length 1, as the last step. A row of zeros stays as it is.
  bool widens = false;       ///< If true, float32 becomes float64, like every other type.

  std::vector<std::int32_t> sources{};  ///< Names the column that each feature comes from.
  /// With `sources`, this is the code for which the feature is 1, or -1 for a number. With -1 - n, the feature is 1
  /// for a value that is none of n codes.
  std::vector<std::int32_t> indicated{};
  std::vector<double> fill{};  ///< These values replace NaN, before standardising.
  bool drops = false;          ///< If true, a row with a NaN takes no part. See Block::dropped.
  BinEdges bins{};             ///< If there are edges, the last step is to bin each feature, in place of `unit_length`.
  /// If there are any, sparse rows have only these columns, which include all that they use.
  std::vector<std::int32_t> kept_columns{};

  bool is_identity() const { return keeps_values() && !widens; }
  bool keeps_values() const {
    return mean.empty() && sources.empty() && fill.empty() && !unit_length && !drops && bins.empty();
  }

  Scalar output_type(Scalar input) const {
    if (!bins.empty()) return bins.type;
    return input == Scalar::float32 && !unit_length && !widens ? Scalar::float32 : Scalar::float64;
  }

  Index output_columns(Index input) const { return sources.empty() ? input : std::ssize(sources); }

  static void fields(auto& self, auto&& visit) {
    visit("mean", self.mean);
    visit("scale", self.scale);
    visit("unit_length", self.unit_length);
    visit("widens", self.widens);
    visit("sources", self.sources);
    visit("indicated", self.indicated);
    visit("fill", self.fill);
    visit("drops", self.drops);
    visit("bins", self.bins);
    visit("kept_columns", self.kept_columns);
  }
};

/// A view of an Encoding's lists on one device. An empty list is null.
struct EncodingView {
  const double* mean;
  const double* scale;
  const std::int32_t* sources;
  const std::int32_t* indicated;
  const double* fill;

  template <class In>
  OREFOLD_SHARED double feature(const In* row, Index column_stride, Index number) const {
    auto value = static_cast<double>(row[(sources != nullptr ? sources[number] : number) * column_stride]);
    if (is_missing(value)) {
      if (fill != nullptr) value = fill[number];
    } else if (sources != nullptr && indicated[number] >= 0) {
      value = value == indicated[number] ? 1 : 0;
    } else if (sources != nullptr && indicated[number] < -1) {
      value = value >= 0 && value < -1 - indicated[number] && value == floor(value) ? 0 : 1;
    }
    return mean != nullptr ? (value - mean[number]) / scale[number] : value;
  }
};

template <class In>
OREFOLD_SHARED bool has_missing(const Matrix& rows, Index row) {
  const In* values = static_cast<const In*>(rows.data) + row * rows.row_stride;
  bool found = false;
  for (Index column = 0; column < rows.columns; ++column) {
    found |= is_missing(static_cast<double>(values[column * rows.column_stride]));
  }
  return found;
}

OREFOLD_SHARED void scale_to_unit_length(double* row, Index columns) {
  // Dividing by the largest value first gives parallel rows the same bits, and keeps tiny squares from underflowing.
  double largest = 0;
  for (Index column = 0; column < columns; ++column)
    largest = fabs(row[column]) > largest ? fabs(row[column]) : largest;
  if (largest == 0) return;
  double squares = 0;
  for (Index column = 0; column < columns; ++column) {
    row[column] /= largest;
    squares += row[column] * row[column];
  }
  const double length = sqrt(squares);
  for (Index column = 0; column < columns; ++column) row[column] /= length;
}

/// Writes the host matrix's rows one after another, as `encoding.output_type(rows.type)`.
void encode_rows(const Matrix& rows, const Encoding& encoding, void* out);

/// Returns the values that `encode_rows` would write, each as a double.
std::vector<double> encoded_as_doubles(const Matrix& rows, const Encoding& encoding);

/// Flags the rows that have a NaN, and gives them a weight of zero. Null `weights` are ones.
void mark_dropped(const Matrix& rows, const double* weights, std::uint8_t* dropped, double* new_weights);

/// Sets every bit in a dropped row's output, which makes an integer -1 and a float NaN.
void blank_dropped(const std::uint8_t* dropped, Index rows, Index row_bytes, std::byte* output);

}  // namespace orefold
