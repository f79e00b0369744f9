#pragma once

#include <functional>

#include "data/source.hpp"

namespace orefold {

inline constexpr Index max_sparse_columns = Index{1} << 26;

/// Opens a sparse matrix as a source whose one column only stands for the rows, with the entries attached. Throws an
/// InputError unless they lie within the matrix and are counts: finite, and not negative.
std::shared_ptr<Source> open_sparse(Index rows, const SparseEntries& entries, std::span<const double> weights,
                                    std::shared_ptr<const void> owner);

/// Returns the values of some consecutive rows' entries, as doubles.
std::vector<double> values_of(const SparseEntries& entries, Index first_row, Index rows);

struct SparseRow {
  const std::int32_t* columns;
  std::span<const double> values;
};

/// Calls `use(row, entries)` on `rows` rows, numbered from 0 at `first_row`. Values are converted some thousands at a
/// time.
void for_sparse_rows(const SparseEntries& entries, Index first_row, Index rows,
                     const std::function<void(Index, const SparseRow&)>& use);

}  // namespace orefold
