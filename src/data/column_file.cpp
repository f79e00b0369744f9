#include "data/column_file.hpp"

#include <algorithm>
#include <vector>

#include "core/files.hpp"
#include "data/encoding.hpp"

namespace orefold {
namespace {

/// The position and shape of a column-major matrix in a file.
struct ColumnLayout {
  std::shared_ptr<const InputFile> file;
  Index offset;
  Matrix shape;  ///< Its column stride is the file's length in rows.

  Index position(Index row, Index column) const {
    return offset + (column * shape.column_stride + row) * size_of(shape.type);
  }
};

class ColumnReader final : public Reader {
 public:
  ColumnReader(const ColumnLayout& columns, Index window_rows) : columns_(columns), window_rows_(window_rows) {}

  Index advance() override {
    start_ = end_;
    end_ = std::min(start_ + window_rows_, columns_.shape.rows);
    return end_ - start_;
  }

  void read_ahead() override {
    const Index bytes = std::min(window_rows_, columns_.shape.rows - end_) * size_of(columns_.shape.type);
    for (Index column = 0; bytes > 0 && column < columns_.shape.columns; ++column) {
      columns_.file->read_in_background(columns_.position(end_, column), bytes);
    }
  }

  bool is_stream() const override { return true; }

  Matrix values(Index first, Index count, std::byte* scratch) const override {
    const Matrix& shape = columns_.shape;
    const Index bytes = count * size_of(shape.type);
    std::vector<std::byte> stored(bytes * shape.columns);
    for (Index column = 0; column < shape.columns; ++column) {
      columns_.file->read(columns_.position(start_ + first, column), &stored[column * bytes], bytes);
    }
    encode_rows({stored.data(), shape.type, count, shape.columns, 1, count}, {}, scratch);
    return {scratch, Encoding{}.output_type(shape.type), count, shape.columns, shape.columns};
  }

 private:
  const ColumnLayout& columns_;
  Index window_rows_;
  Index start_ = 0;
  Index end_ = 0;
};

/// A source that reads a column-major matrix from a file.
class ColumnFile final : public Source {
 public:
  explicit ColumnFile(ColumnLayout columns)
      : Source({Encoding{}.output_type(columns.shape.type), columns.shape.columns}), columns_(std::move(columns)) {}

  std::optional<Index> known_rows() override { return columns_.shape.rows; }
  bool is_resident() override { return false; }
  Index window_rows(const Budget& on_host) override { return rows_within(2 * window_allowance(on_host)); }
  Index reading_bytes(const Budget& /*on_host*/) override { return 0; }

  std::shared_ptr<Reader> read(Context& /*context*/, Index window_rows) override {
    return std::make_shared<ColumnReader>(columns_, window_rows);
  }

  std::shared_ptr<Source> slice(Context& /*context*/, Index first, Index count) override {
    ColumnLayout part{columns_.file, columns_.position(first, 0), columns_.shape};
    part.shape.rows = count;
    return std::make_shared<ColumnFile>(std::move(part));
  }

 private:
  ColumnLayout columns_;
};

}  // namespace

std::unique_ptr<Source> open_column_file(const std::filesystem::path& file, Index offset, const Matrix& shape) {
  const Matrix by_columns{nullptr, shape.type, shape.rows, shape.columns, 1, shape.rows};
  return std::make_unique<ColumnFile>(ColumnLayout{std::make_shared<InputFile>(file), offset, by_columns});
}

}  // namespace orefold
