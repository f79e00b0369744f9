#pragma once

// Code that reads a few of a row's features by their columns takes dense and sparse rows alike through these.

#include <type_traits>

#include "data/block.hpp"
#include "kernels/sparse_rows.hpp"

namespace orefold {

/// Looks up the features of a sparse row.
struct SparseFeatures {
  SparseRow row{};

  OREFOLD_SHARED double operator[](Index column) const {
    if (row.size == 0) return 0;
    Index at = 0;
    for (Index size = row.size; size > 1; size -= size / 2) at += row.columns[at + size / 2] <= column ? size / 2 : 0;
    return row.columns[at] == column ? row.values[at] : 0;
  }
};

OREFOLD_SHARED bool is_sparse(const Block& block) {
  return block.entries.starts != nullptr;
}

/// Returns something whose `[column]` is a feature of the row. `T` is the type of dense values, or SparseFeatures.
template <class T>
OREFOLD_SHARED auto features_of(const Block& block, Index row) {
  if constexpr (std::is_same_v<T, SparseFeatures>) {
    return SparseFeatures{row_of(block.entries, row)};
  } else {
    return static_cast<const T*>(block.values) + row * block.columns;
  }
}

/// Calls `visit(T{})` with the `T` that `features_of` needs for this block.
template <class Visitor>
void visit_feature_type(const Block& block, const Visitor& visit) {
  is_sparse(block) ? visit(SparseFeatures{}) : visit_real(block.type, visit);
}

}  // namespace orefold
