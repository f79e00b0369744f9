#pragma once

// Describes what a row consists of: its features, and the typed columns beside them.

#include <array>
#include <string>
#include <vector>

#include "core/scalar.hpp"

namespace orefold {

/// The form of a block's features.
enum class FeatureLayout : std::uint8_t {
  dense,   ///< Each row has a float for each column.
  sparse,  ///< Each row has some entries, which are a column's number and a value.
  ragged,  ///< Each row is a list of indices.
  binned,  ///< Each row has a bin's number for each column. An encoding makes these of dense rows.
};

inline constexpr std::array dense_or_sparse{FeatureLayout::dense, FeatureLayout::sparse};

/// A typed column that rows may have beside their features.
enum class RowColumn : std::uint8_t {
  weights,  ///< Each row has one double.
  labels,   ///< Each row has one Label.
  targets,  ///< Each row has one or more doubles.
};

inline constexpr std::array row_columns{RowColumn::weights, RowColumn::labels, RowColumn::targets};

/// One value for each RowColumn.
template <class T>
struct PerColumn {
  std::array<T, row_columns.size()> values{};

  T& operator[](RowColumn column) { return values[static_cast<std::size_t>(column)]; }
  const T& operator[](RowColumn column) const { return values[static_cast<std::size_t>(column)]; }
};

/// The type, columns and location of a source's rows.
struct Schema {
  Scalar type = Scalar::float64;
  Index columns = 0;                 ///< Counts the dense features. Sparse and ragged rows have none.
  std::vector<std::string> names{};  ///< Names each column for messages, or is empty.
  bool weighted = false;
  Place place = host;
  FeatureLayout layout = FeatureLayout::dense;
  Index sparse_width = 0;  ///< This is the number of columns of a sparse matrix.
  bool labelled = false;
  Index target_count = 0;
  PerColumn<Place> column_places{{host, host, host}};  ///< Labels and targets may be on the features' GPU.

  /// Returns the size of a column's part of a row, which is 0 if the rows lack that column.
  Index bytes_of(RowColumn column) const {
    if (column == RowColumn::labels) return labelled ? Index{sizeof(Label)} : 0;
    return (column == RowColumn::targets ? target_count : Index{weighted}) * Index{sizeof(double)};
  }

  Index column_bytes() const {
    return bytes_of(RowColumn::weights) + bytes_of(RowColumn::labels) + bytes_of(RowColumn::targets);
  }

  /// Returns the size of a row, with its dense features as plain floats.
  Index row_bytes() const { return columns * (type == Scalar::float32 ? 4 : 8) + column_bytes(); }
};

}  // namespace orefold
