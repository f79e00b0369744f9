#include "data/sparse_source.hpp"

#include <algorithm>

#include "core/message.hpp"
#include "data/encoding.hpp"
#include "data/table_source.hpp"
#include "orefold/error.hpp"

namespace orefold {
namespace {

template <class T>
void check_entries(Index rows, const SparseEntries& entries, const T* values) {
  for (Index row = 0; row < rows; ++row) {
    const Index first = entries.starts[row];
    const Index last = entries.starts[row + 1];
    if (first < 0 || last < first || last > entries.values.rows) {
      throw InputError(message("The sparse matrix is damaged: the entries of row ", row, " are out of bounds."));
    }
    for (Index entry = first; entry < last; ++entry) {
      const Index column = entries.columns[entry];
      if (column < 0 || column >= entries.width) {
        throw InputError(message("The sparse matrix is damaged: row ", row, " has an entry in column ", column, "."));
      }
      const auto value = static_cast<double>(values[entry * entries.values.row_stride]);
      if (!(value >= 0 && value <= max_value)) reject_value(value, place_of_value(row, column, {}));
    }
  }
}

}  // namespace

std::shared_ptr<Source> open_sparse(Index rows, const SparseEntries& entries, std::span<const double> weights,
                                    std::shared_ptr<const void> owner) {
  if (entries.width < 1 || entries.width > max_sparse_columns) {
    throw InputError(
        message("The sparse matrix has ", entries.width, " columns. It needs 1 to ", max_sparse_columns, " columns."));
  }
  visit_scalar(entries.values.type,
               [&]<class T>(T) { check_entries(rows, entries, static_cast<const T*>(entries.values.data)); });
  const Table table{{entries.starts, Scalar::int64, rows, 1, 1}, weights, {}};
  auto source = std::make_shared<TableSource>(table, std::vector<Matrix>{}, std::move(owner));
  source->attach({.entries = entries});
  return source;
}

std::vector<double> values_of(const SparseEntries& entries, Index first_row, Index rows) {
  const Index first = entries.starts[first_row];
  std::vector<double> values(entries.starts[first_row + rows] - first);
  encode_rows(slice(entries.values, first, std::ssize(values)), {.widens = true}, values.data());
  return values;
}

void for_sparse_rows(const SparseEntries& entries, Index first_row, Index rows,
                     const std::function<void(Index, const SparseRow&)>& use) {
  constexpr Index run_entries = 4096;
  const std::int64_t* starts = entries.starts + first_row;
  for (Index row = 0; row < rows;) {
    const Index base = starts[row];
    const Index end = std::lower_bound(starts + row + 1, starts + rows, base + run_entries) - starts;
    const std::vector<double> values = values_of(entries, first_row + row, end - row);
    for (; row < end; ++row) {
      const auto own = std::span(values).subspan(starts[row] - base, starts[row + 1] - starts[row]);
      use(row, {entries.columns + starts[row], own});
    }
  }
}

}  // namespace orefold
