#include "data/entry_source.hpp"

#include <algorithm>

#include "core/message.hpp"
#include "data/encoding.hpp"
#include "orefold/error.hpp"

namespace orefold {
namespace {

/// A reader that only counts the rows, as the engine reads the entries from their arrays.
class RowCounter final : public Reader {
 public:
  RowCounter(Index rows, Index window_rows) : left_(rows), window_rows_(window_rows) {}

  Index advance() override {
    const Index count = std::min(left_, window_rows_);
    left_ -= count;
    return count;
  }

  Matrix values(Index /*first*/, Index count, std::byte* /*scratch*/) const override { return {.rows = count}; }

 private:
  Index left_;
  Index window_rows_;
};

/// A source of sparse or ragged rows.
class EntrySource final : public Source {
 public:
  EntrySource(Schema schema, const EntryArrays& arrays, std::shared_ptr<const void> owner)
      : Source(std::move(schema)), arrays_(arrays), owner_(std::move(owner)) {}

  std::optional<Index> known_rows() override { return arrays_.rows; }
  const EntryArrays* entries() const override { return &arrays_; }
  bool is_resident() override { return true; }
  Index window_rows(const Budget& /*on_host*/) override { return std::max<Index>(arrays_.rows, 1); }
  Index reading_bytes(const Budget& /*on_host*/) override { return 0; }

  std::shared_ptr<Reader> read(Context& /*context*/, Index window_rows) override {
    return std::make_shared<RowCounter>(arrays_.rows, window_rows);
  }

  std::shared_ptr<Source> slice(Context& /*context*/, Index first, Index count) override {
    return std::make_shared<EntrySource>(schema(), arrays_.slice(first, count), owner_);
  }

 private:
  EntryArrays arrays_;
  std::shared_ptr<const void> owner_;
};

template <class T>
void check_entries(const EntryArrays& arrays, const Matrix& stored, Index width, bool are_counts) {
  const Index* starts = arrays.starts.data();
  const std::int32_t* columns = arrays.indices.data();
  const T* values = static_cast<const T*>(stored.data);
  for (Index row = 0; row < arrays.rows; ++row) {
    const Index first = starts[row];
    const Index last = starts[row + 1];
    if (first < 0 || last < first || last > stored.rows) {
      throw InputError(message("The sparse matrix is damaged: the entries of row ", row, " are out of bounds."));
    }
    for (Index entry = first; entry < last; ++entry) {
      const Index column = columns[entry];
      if (column < 0 || column >= width) {
        throw InputError(message("The sparse matrix is damaged: row ", row, " has an entry in column ", column, "."));
      }
      if (!are_counts && entry > first && column <= columns[entry - 1])
        throw InputError(message("The columns of row ", row, " of the sparse matrix do not rise. Sort them."));
      const auto value = static_cast<double>(values[entry * stored.row_stride]);
      if (!(value >= (are_counts ? 0 : -max_value) && value <= max_value))
        reject_value(value, place_of_value(row, column, {}));
    }
  }
}

}  // namespace

std::shared_ptr<Source> open_sparse(const EntryArrays& arrays, Index width, std::shared_ptr<const void> owner,
                                    bool are_counts) {
  if (width < 1 || width > max_sparse_columns) {
    throw InputError(
        message("The sparse matrix has ", width, " columns. It needs 1 to ", max_sparse_columns, " columns."));
  }
  const Matrix& values = arrays.values.value();
  visit_scalar(values.type, [&]<class T>(T) { check_entries<T>(arrays, values, width, are_counts); });
  const Scalar type = are_counts ? Scalar::float64 : Encoding{}.output_type(values.type);
  return std::make_shared<EntrySource>(Schema{.type = type, .layout = FeatureLayout::sparse, .sparse_width = width},
                                       arrays, std::move(owner));
}

std::shared_ptr<Source> open_ragged(const EntryArrays& arrays, std::shared_ptr<const void> owner) {
  return std::make_shared<EntrySource>(Schema{.layout = FeatureLayout::ragged}, arrays, std::move(owner));
}

}  // namespace orefold
