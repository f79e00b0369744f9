#pragma once

#include "data/source.hpp"

namespace orefold {

/// An array with a typed column's values for each row. It is contiguous, and has the column's type.
struct ColumnArray {
  RowColumn column;
  Matrix values;
  bool is_mapped = false;  ///< If true, it is a shared or read-only mapping of a file, and passes page it in and out.
  std::shared_ptr<const void> owner{};

  static ColumnArray of_weights(std::span<const double> weights) {
    return {RowColumn::weights, row_major(weights.data(), std::ssize(weights), 1)};
  }
  static ColumnArray of_labels(std::span<const Label> labels, Place place = host) {
    return {RowColumn::labels, {labels.data(), scalar_of<Label>(), std::ssize(labels), 1, 1, 1, place}};
  }
  static ColumnArray of_targets(std::span<const double> targets, Index per_row) {
    return {RowColumn::targets, row_major(targets.data(), std::ssize(targets) / per_row, per_row)};
  }
};

/// Returns a source of the same rows with one more column. The first source stays as it is.
std::shared_ptr<Source> with_column(std::shared_ptr<Source> rows, const ColumnArray& array);

}  // namespace orefold
