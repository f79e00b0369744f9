#pragma once

#include <cstdint>
#include <span>

#include "core/scalar.hpp"

namespace orefold {

/// A view of consecutive sparse or ragged rows, in compressed sparse row form, on either device. An entry of a sparse
/// row is a column's number and a value. An entry of a ragged row is only an index, such as the code of an item.
struct Entries {
  const Index* starts = nullptr;  ///< Row r has the entries numbered from starts[r] up to starts[r + 1].
  const std::int32_t* indices = nullptr;
  Index rows = 0;
  const double* values = nullptr;  ///< This is null for ragged rows.
  Index origin = 0;                ///< This is the number of the first entry in `indices` and `values`.
  Index count = 0;                 ///< Those arrays have this many entries. A part keeps the count of the whole.

  /// Returns the position of a row's first entry in `indices` and `values`.
  OREFOLD_SHARED Index first(Index row) const { return starts[row] - origin; }
  OREFOLD_SHARED Index size(Index row) const { return starts[row + 1] - starts[row]; }
  OREFOLD_SHARED const std::int32_t* begin(Index row) const { return indices + first(row); }

  std::span<const std::int32_t> operator[](Index row) const {
    return {begin(row), static_cast<std::size_t>(size(row))};
  }
  std::span<const double> values_of(Index row) const {
    return {values + first(row), static_cast<std::size_t>(size(row))};
  }

  Entries part(Index first_row, Index length) const {
    return starts != nullptr ? Entries{starts + first_row, indices, length, values, origin, count} : Entries{};
  }
};

}  // namespace orefold
