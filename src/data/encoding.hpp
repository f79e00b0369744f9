#pragma once

// Turns rows of any type and layout into the plain floats that steps compute on, with the same bits on every device.

#include <cmath>
#include <vector>

#include "core/scalar.hpp"

namespace orefold {

struct Encoding {
  std::vector<double> mean{};  ///< With `scale`, one entry per column, or none.
  std::vector<double> scale{};
  bool unit_length = false;  ///< Applied last. A row of zeros stays as it is.
  bool widens = false;       ///< Whether float32 becomes float64, like every other type.

  bool is_identity() const { return mean.empty() && !unit_length && !widens; }

  Scalar output_type(Scalar input) const {
    return input == Scalar::float32 && !unit_length && !widens ? Scalar::float32 : Scalar::float64;
  }

  static void fields(auto& self, auto&& visit) {
    visit("mean", self.mean);
    visit("scale", self.scale);
    visit("unit_length", self.unit_length);
    visit("widens", self.widens);
  }
};

OREFOLD_SHARED double standardized(double value, double mean, double scale) {
  return (value - mean) / scale;
}

OREFOLD_SHARED void scale_to_unit_length(double* row, Index columns) {
  // An exact power of two first lifts tiny rows, whose squares would underflow.
  double largest = 0;
  for (Index column = 0; column < columns; ++column)
    largest = fabs(row[column]) > largest ? fabs(row[column]) : largest;
  if (largest == 0) return;
  const double lift = largest < 0x1p-400 ? 0x1p600 : 1;
  double squares = 0;
  for (Index column = 0; column < columns; ++column) squares += (row[column] * lift) * (row[column] * lift);
  const double length = sqrt(squares);
  for (Index column = 0; column < columns; ++column) row[column] = row[column] * lift / length;
}

/// Writes the host matrix's rows one after another, as `encoding.output_type(rows.type)`.
void encode_rows(const Matrix& rows, const Encoding& encoding, void* out);

/// The same values, each as a double.
std::vector<double> encoded_as_doubles(const Matrix& rows, const Encoding& encoding);

}  // namespace orefold
