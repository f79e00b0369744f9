#include "data/column_file.hpp"

#include <algorithm>
#include <vector>

#include "core/files.hpp"
#include "data/encoding.hpp"

namespace orefold {
namespace {

struct Columns {
  InputFile file;
  Index offset;
  Matrix shape;

  Index position(Index row, Index column) const { return offset + (column * shape.rows + row) * size_of(shape.type); }
};

class ColumnReader final : public Reader {
 public:
  ColumnReader(const Columns& columns, Index window_rows) : columns_(columns), window_rows_(window_rows) {}

  Index advance() override {
    start_ = end_;
    end_ = std::min(start_ + window_rows_, columns_.shape.rows);
    return end_ - start_;
  }

  void read_ahead() override {
    const Index bytes = std::min(window_rows_, columns_.shape.rows - end_) * size_of(columns_.shape.type);
    for (Index column = 0; bytes > 0 && column < columns_.shape.columns; ++column) {
      columns_.file.read_in_background(columns_.position(end_, column), bytes);
    }
  }

  bool is_stream() const override { return true; }

  Matrix values(Index first, Index count, std::byte* scratch) const override {
    const Matrix& shape = columns_.shape;
    const Index bytes = count * size_of(shape.type);
    std::vector<std::byte> stored(bytes * shape.columns);
    for (Index column = 0; column < shape.columns; ++column) {
      columns_.file.read(columns_.position(start_ + first, column), &stored[column * bytes], bytes);
    }
    encode_rows({stored.data(), shape.type, count, shape.columns, 1, count}, {}, scratch);
    return {scratch, Encoding{}.output_type(shape.type), count, shape.columns, shape.columns};
  }

  const double* weights(Index /*first*/, Index /*count*/, double* /*scratch*/) const override { return nullptr; }

 private:
  const Columns& columns_;
  Index window_rows_;
  Index start_ = 0;
  Index end_ = 0;
};

class ColumnFile final : public Source {
 public:
  ColumnFile(const std::filesystem::path& file, Index offset, const Matrix& shape)
      : Source({Encoding{}.output_type(shape.type), shape.columns}), columns_{InputFile(file), offset, shape} {}

  std::optional<Index> known_rows() override { return columns_.shape.rows; }
  std::optional<Table> table() override { return std::nullopt; }
  bool is_resident() override { return false; }
  Index window_rows(const Budget& on_host) override { return rows_within(2 * window_allowance(on_host)); }
  Index reading_bytes(const Budget& /*on_host*/) override { return 0; }

  std::shared_ptr<Reader> read(Context& /*context*/, Index window_rows) override {
    return std::make_shared<ColumnReader>(columns_, window_rows);
  }

 private:
  Columns columns_;
};

}  // namespace

std::unique_ptr<Source> open_column_file(const std::filesystem::path& file, Index offset, const Matrix& shape) {
  return std::make_unique<ColumnFile>(file, offset, shape);
}

}  // namespace orefold
