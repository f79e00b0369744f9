#include "data/zipped_source.hpp"

#include <algorithm>

#include "core/message.hpp"
#include "data/table_source.hpp"
#include "orefold/error.hpp"

namespace orefold {
namespace {

/// A reader that moves through some rows and one more column in step.
class ZippedReader final : public Reader {
 public:
  ZippedReader(std::shared_ptr<Reader> rows, RowColumn column, std::shared_ptr<Reader> added)
      : rows_(std::move(rows)), column_(column), added_(std::move(added)) {}

  Index advance() override {
    const Index count = rows_->advance();
    if (added_->advance() != count) throw InputError("The data changed while it was being read.");
    return count;
  }

  void read_ahead() override {
    added_->read_ahead();
    rows_->read_ahead();
  }

  bool is_stream() const override { return rows_->is_stream(); }

  Matrix values(Index first, Index count, std::byte* scratch) const override {
    return rows_->values(first, count, scratch);
  }

  const void* column(RowColumn column, Index first, Index count, std::byte* scratch) const override {
    return column == column_ ? added_->values(first, count, nullptr).data
                             : rows_->column(column, first, count, scratch);
  }

 private:
  std::shared_ptr<Reader> rows_;
  RowColumn column_;
  std::shared_ptr<Reader> added_;
};

Schema zipped_schema(Schema schema, RowColumn column, const Schema& added) {
  if (schema.bytes_of(column) > 0) throw std::logic_error("the rows have that column already");
  switch (column) {
    case RowColumn::weights: schema.weighted = true; break;
    case RowColumn::targets: schema.target_count = added.columns; break;
    case RowColumn::labels: schema.labelled = true;
  }
  schema.column_places[column] = added.place;
  return schema;
}

/// A source whose rows are those of another, with one more column from an array.
class ZippedSource final : public Source {
 public:
  ZippedSource(std::shared_ptr<Source> rows, RowColumn column, std::shared_ptr<Source> added)
      : Source(zipped_schema(rows->schema(), column, added->schema())),
        rows_(std::move(rows)),
        column_(column),
        added_(std::move(added)) {}

  std::optional<Index> known_rows() override { return rows_->known_rows(); }
  void finish_reading(Context& context) override { rows_->finish_reading(context); }
  const EntryArrays* entries() const override { return rows_->entries(); }
  bool is_resident() override { return rows_->is_resident() && added_->is_resident(); }

  void check_columns(Context& context) override {
    rows_->check_columns(context);
    const Index rows = count_rows(context);
    if (const Index given = added_->count_rows(context); given != rows) throw InputError(mismatch(given, rows));
    if (const Place place = added_->schema().place; place != host && place != schema().place) {
      throw InputError(message("y is on cuda:", place, ", but the data is not. Move one of them."));
    }
  }

  std::optional<Table> table() override {
    std::optional<Table> table = rows_->table();
    if (!table || column_ != RowColumn::weights) return table;
    const Matrix weights = added_->table().value().values;
    table->weights = {static_cast<const double*>(weights.data), static_cast<std::size_t>(weights.rows)};
    return table;
  }

  Index window_rows(const Budget& on_host) override {
    const Index own = rows_->window_rows(on_host);
    return added_->is_resident() ? own : std::min(own, added_->window_rows(on_host));
  }

  Index reading_bytes(const Budget& on_host) override {
    const Index paged = added_->is_resident() ? 0 : 2 * window_rows(on_host) * schema().bytes_of(column_);
    return rows_->reading_bytes(on_host) + paged;
  }

  std::shared_ptr<Reader> read(Context& context, Index window_rows) override {
    std::shared_ptr<Reader> rows = rows_->read(context, window_rows);
    return std::make_shared<ZippedReader>(std::move(rows), column_, added_->read(context, window_rows));
  }

  std::shared_ptr<Source> slice(Context& context, Index first, Index count) override {
    return std::make_shared<ZippedSource>(rows_->slice(context, first, count), column_,
                                          added_->slice(context, first, count));
  }

  void release_memory(Context& context) override {
    added_->release_memory(context);
    rows_->release_memory(context);
  }

 private:
  std::string mismatch(Index given, Index rows) const {
    if (column_ == RowColumn::weights) return message("sample_weight has ", given, " entries for ", rows, " rows.");
    if (column_ == RowColumn::labels) return message("y has ", given, " labels, but the data has ", rows, " rows.");
    return message("y has targets for ", given, " rows, but the data has ", rows, ".");
  }

  std::shared_ptr<Source> rows_;
  RowColumn column_;
  std::shared_ptr<Source> added_;
};

}  // namespace

std::shared_ptr<Source> with_column(std::shared_ptr<Source> rows, const ColumnArray& array) {
  std::vector<Matrix> mapped;
  if (array.is_mapped) mapped.push_back(array.values);
  auto added = std::make_shared<TableSource>(Table{array.values, {}, {}}, std::move(mapped), array.owner);
  return std::make_shared<ZippedSource>(std::move(rows), array.column, std::move(added));
}

}  // namespace orefold
