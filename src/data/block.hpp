#pragma once

#include <cstddef>

#include "core/scalar.hpp"

namespace orefold {

/// Consecutive encoded rows, on the device where the step runs. A block is never empty.
struct Block {
  const void* values;  ///< The values are row-major.
  Scalar type;         ///< The type is float32 or float64.
  Index rows;
  Index columns;
  Index offset;           ///< Numbers the first row within its shard, for caches.
  Index first_row;        ///< Numbers the first row within the whole dataset, for results and random numbers.
  const double* weights;  ///< This is null if every row weighs 1.
  std::byte* output;      ///< A map's step writes its output here.
  int worker;
  const Label* labels = nullptr;  ///< Holds each row's class, if the source has labels.

  /// If it is not null, this flags each row that takes no part. Such a row weighs nothing, and the engine blanks its
  /// output.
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
