#pragma once

// Opens sparse and ragged rows as sources.

#include "data/source.hpp"

namespace orefold {

inline constexpr Index max_sparse_columns = Index{1} << 26;

/// Opens a sparse matrix of `width` columns, whose arrays are in memory. Throws an InputError unless its entries lie
/// within the matrix and are finite. Counts must not be negative, and the columns of any other row must rise.
std::shared_ptr<Source> open_sparse(const EntryArrays& arrays, Index width, std::shared_ptr<const void> owner,
                                    bool are_counts = false);

/// Opens rows that are lists of indices. The arrays have no values.
std::shared_ptr<Source> open_ragged(const EntryArrays& arrays, std::shared_ptr<const void> owner);

}  // namespace orefold
