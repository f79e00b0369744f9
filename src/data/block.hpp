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

  OREFOLD_SHARED double weight(Index row) const { return weights != nullptr ? weights[row] : 1; }

  /// Calls `visit` with `values` as a pointer of its true type.
  template <class Visitor>
  void visit(Visitor&& visit) const {
    visit_real(type, [&]<class T>(T) { visit(static_cast<const T*>(values)); });
  }
};

}  // namespace orefold
