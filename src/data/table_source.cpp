#include "data/table_source.hpp"

#include <algorithm>
#include <utility>

#include "core/files.hpp"

namespace orefold {
namespace {

/// Calls `use(begin, end)` on the stretch of each matrix that holds the rows from `first` up to `last`.
template <class Use>
void for_each_range(const std::vector<Matrix>& matrices, Index first, Index last, const Use& use) {
  for (const Matrix& matrix : matrices) {
    const Index end = std::min(last, matrix.rows);
    if (first >= end) continue;
    const auto at = [&](Index item) {
      return static_cast<const std::byte*>(matrix.data) + item * size_of(matrix.type);
    };
    use(at(first * matrix.row_stride),
        at((end - 1) * matrix.row_stride + (matrix.columns - 1) * matrix.column_stride + 1));
  }
}

/// Returns whether so much lies between the rows that whole ranges are not worth reading.
bool is_sparse(const Matrix& matrix) {
  constexpr Index page_bytes = 4096;
  return (matrix.row_stride - 2 * matrix.columns) * size_of(matrix.type) > page_bytes;
}

class TableReader : public Reader {
 public:
  TableReader(const Table& table, Index window_rows)
      : values_(table.values), weights_(table.weights.data()), window_rows_(window_rows) {}

  Index advance() override {
    start_ = end_;
    end_ = std::min(start_ + window_rows_, values_.rows);
    return end_ - start_;
  }

  Matrix values(Index first, Index count, std::byte* /*scratch*/) const override {
    return slice(values_, start_ + first, count);
  }

  /// The weights are a table's only column.
  const void* column(RowColumn /*column*/, Index first, Index /*count*/, std::byte* /*scratch*/) const override {
    return weights_ + start_ + first;
  }

 protected:
  Matrix values_;
  const double* weights_;
  Index window_rows_;
  Index start_ = 0;
  Index end_ = 0;
};

/// A reader of mapped files, which pages rows in ahead of a pass and out behind it.
class PagingReader final : public TableReader {
 public:
  /// Without `paged_in`, pages are released as the pass moves on.
  PagingReader(const Table& table, Index window_rows, std::vector<Matrix> mapped, std::shared_ptr<bool> paged_in,
               Reservation windows)
      : TableReader(table, window_rows),
        mapped_(std::move(mapped)),
        paged_in_(std::move(paged_in)),
        windows_(std::move(windows)) {}
  PagingReader(const PagingReader&) = delete;
  PagingReader& operator=(const PagingReader&) = delete;
  ~PagingReader() override { leave(0, values_.rows); }

  Index advance() override {
    if (left_ < start_) leave_behind();  // This serves a caller that does not read ahead.
    return TableReader::advance();
  }

  void read_ahead() override {
    leave_behind();
    // Asking for pages that the system has costs as much as unmapping them, so wait for one that it lacks.
    const bool needs_disk = major_faults() > earlier_faults_;
    if (is_dense_ && needs_disk) for_each_range(mapped_, end_, end_ + window_rows_, read_in_background);
    if (paged_in_ && end_ == values_.rows) *paged_in_ = true;
  }

  Matrix values(Index first, Index count, std::byte* scratch) const override {
    if (is_dense_) for_each_range(mapped_, start_ + first, start_ + first + count, page_in);
    return TableReader::values(first, count, scratch);
  }

 private:
  /// Pages out the rows behind the window. It goes back further, because touching a page also brings in its neighbours,
  /// some of which had already left.
  void leave_behind() {
    leave(std::max<Index>(left_ - window_rows_, 0), start_);
    left_ = start_;
  }

  void leave(Index first, Index last) const noexcept {
    if (!paged_in_) for_each_range(mapped_, first, last, page_out);
  }

  std::vector<Matrix> mapped_;
  bool is_dense_ = std::ranges::none_of(mapped_, is_sparse);
  std::shared_ptr<bool> paged_in_;
  Reservation windows_;
  Index left_ = 0;
  Index earlier_faults_ = major_faults();
};

Schema schema_of(const Table& table) {
  check_shape(table);
  return {table.values.type, table.values.columns, table.names, !table.weights.empty(), table.values.place};
}

}  // namespace

TableSource::TableSource(Table table, std::vector<Matrix> mapped, std::shared_ptr<const void> owner)
    : Source(schema_of(table)), table_(std::move(table)), mapped_(std::move(mapped)), owner_(std::move(owner)) {}

Index TableSource::spanned_row_bytes() const {
  Index bytes = 0;
  for (const Matrix& matrix : mapped_) bytes += std::max(matrix.columns, matrix.row_stride) * size_of(matrix.type);
  return bytes;
}

Index TableSource::window_rows(const Budget& on_host) {
  const Index bytes = 2 * window_allowance(on_host);
  return std::clamp<Index>(bytes / std::max<Index>(spanned_row_bytes(), 1), 1, rows_within(bytes));
}

Index TableSource::reading_bytes(const Budget& on_host) {
  return is_resident() ? 0 : std::min(2 * window_rows(on_host) * spanned_row_bytes(), 4 * window_allowance(on_host));
}

std::shared_ptr<Reader> TableSource::read(Context& context, Index window_rows) {
  const Index rows = table_.values.rows;
  if (is_resident()) return std::make_shared<TableReader>(table_, window_rows);
  const Index row_bytes = spanned_row_bytes();
  Budget& budget = context.budget(host);
  const Index bytes = rows * row_bytes;
  if (auto reservation = may_stay_ && !paged_in_ ? budget.try_reserve(bytes, bytes) : std::nullopt) {
    staying_ = *std::move(reservation);
    if (bytes > budget.limit() / 4) return_free_memory();
    paged_in_ = std::make_shared<bool>(false);
  }
  const Index window_bytes = std::min(reading_bytes(budget), 2 * window_rows * row_bytes);
  Reservation windows = budget.reserve(paged_in_ ? 0 : window_bytes, "reading ahead");
  return std::make_shared<PagingReader>(table_, window_rows, mapped_, paged_in_, std::move(windows));
}

std::shared_ptr<Source> TableSource::slice(Context& /*context*/, Index first, Index count) {
  std::vector<Matrix> mapped = mapped_;
  for (Matrix& matrix : mapped) matrix = orefold::slice(matrix, first, count);
  return std::make_shared<TableSource>(table_.slice(first, count), std::move(mapped), owner_);
}

void TableSource::release_memory(Context& /*context*/) {
  for_each_range(mapped_, 0, table_.values.rows, page_out);
  may_stay_ = false;
  staying_ = {};
  paged_in_.reset();
}

}  // namespace orefold
