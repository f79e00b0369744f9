#pragma once

#include "support.hpp"

namespace orefold::testing {

inline constexpr Index sample_rows = 3000;
inline constexpr Index sample_columns = 5;

/// Holds rows whose column 1 has missing values, with a target and one of three classes for each.
struct SupervisedSample {
  std::vector<double> values = blobs<double>(sample_rows, sample_columns);
  std::vector<double> targets;
  std::vector<std::int32_t> labels;

  SupervisedSample() {
    for (Index number = 0; number < sample_rows; ++number) {
      double* row = &values[number * sample_columns];
      targets.push_back(row[0] * row[1] + row[4]);
      labels.push_back(static_cast<std::int32_t>(std::abs(row[0] + row[1])) % 3);
      row[1] = number % 7 == 0 ? NAN : row[1];
    }
  }

  Matrix matrix() const { return row_major(values.data(), sample_rows, sample_columns); }
  std::span<const double> row(Index number) const { return {&values[number * sample_columns], sample_columns}; }
};

}  // namespace orefold::testing
