#pragma once

#include <cstddef>

#include "core/scalar.hpp"

namespace orefold {

/// Consecutive encoded rows, on the device where the step runs. Never empty.
struct Block {
  const void* values;  ///< Row-major.
  Scalar type;         ///< float32 or float64.
  Index rows;
  Index columns;
  Index offset;           ///< Of the first row within its shard, for caches.
  Index first_row;        ///< Of the first row within the whole dataset, for results and random numbers.
  const double* weights;  ///< Null if every row weighs 1.
  std::byte* output;      ///< Where a map's step writes.
  int worker;
  const Label* labels = nullptr;  ///< Each row's class, if the source has them.

  /// Null, or a flag for each row that takes no part. It weighs nothing, and the engine blanks its output.
  const std::uint8_t* dropped = nullptr;

  OREFOLD_SHARED bool is_dropped(Index row) const { return dropped != nullptr && dropped[row] != 0; }
  OREFOLD_SHARED double weight(Index row) const { return weights != nullptr ? weights[row] : 1; }

  Block part(Index first, Index count, Index output_bytes) const {
    const auto moved = [&](auto* items, Index per_row) { return items != nullptr ? items + first * per_row : items; };
    return {moved(static_cast<const std::byte*>(values), columns * size_of(type)),
            type,
            count,
            columns,
            offset + first,
            first_row + first,
            moved(weights, 1),
            moved(output, output_bytes),
            worker,
            moved(labels, 1),
            moved(dropped, 1)};
  }

  /// Calls `visit` with `values` as a pointer of its true type.
  template <class Visitor>
  void visit(Visitor&& visit) const {
    visit_real(type, [&]<class T>(T) { visit(static_cast<const T*>(values)); });
  }
};

}  // namespace orefold
