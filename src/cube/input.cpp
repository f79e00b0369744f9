#include "cube/input.hpp"

#include <cstring>

#include "core/message.hpp"
#include "orefold/error.hpp"

namespace orefold::cube {
namespace {

/// Returns the cube's type for values of this format, or nothing if a cube cannot hold them.
std::optional<Type> cube_type_of(const ArrowFormat& format) {
  switch (format.type) {
    case ArrowType::null: return Type{};
    case ArrowType::boolean: return Type{Kind::boolean};
    case ArrowType::integer: return Type{format.scalar == Scalar::uint64 ? Kind::unsigned_integer : Kind::integer};
    case ArrowType::real: return Type{.kind = Kind::real, .is_single = format.scalar != Scalar::float64};
    case ArrowType::text: return Type{Kind::text};
    case ArrowType::date: return Type{Kind::date, format.scale};
    case ArrowType::timestamp: return Type{Kind::timestamp, format.scale, format.has_time_zone};
    case ArrowType::decimal:
      if (format.scale < 0 || format.scale > max_digits) return std::nullopt;
      return Type{Kind::decimal, format.scale};
    default: return std::nullopt;
  }
}

ColumnFormat format_of(const ArrowSchema& column, const std::string& name) {
  const ArrowFormat format = decode_format(column);
  const ArrowSchema& values = column.dictionary != nullptr ? *column.dictionary : column;
  if (std::optional<Type> type = cube_type_of(format)) {
    if (type->is_utc) type->zone = TimeZone::named(std::string_view(values.format).substr(std::strlen("tsu:")));
    return {*type, format};
  }
  throw InputError(message("Column '", name, "' has a type that a cube cannot hold (its Arrow format is '",
                           values.format, "'). Cast it to numbers, booleans, text, dates or timestamps."));
}

}  // namespace

Input::Input(const Rows& rows) {
  if (const auto* stream = std::get_if<ArrowArrayStream*>(&rows)) {
    stream_ = std::make_unique<ArrowStream>(*stream);
    const ArrowSchema& schema = stream_->schema();
    for (const ArrowSchema* column : std::span(schema.children, schema.n_children)) {
      names_.emplace_back(column->name != nullptr ? column->name : "");
    }
  } else {
    arrays_ = std::get<std::vector<Array>>(rows);
    for (const Array& array : arrays_) names_.push_back(array.name);
  }
  formats_.resize(names_.size());
}

int Input::choose(const std::string& name) {
  const int column = find_column(name, names_);
  formats_[column] = stream_ ? format_of(*stream_->schema().children[column], name) : choose_array(arrays_[column]);
  return column;
}

ColumnFormat Input::choose_array(const Array& array) {
  if (first_array_ == nullptr) first_array_ = &array;
  const Matrix& values = array.values;
  const Matrix& first = first_array_->values;
  if (values.columns != 1 || values.rows < 0 || (values.rows > 0 && values.data == nullptr)) {
    throw InputError(message("Column '", array.name, "' must be an array of one column."));
  }
  if (values.rows != first.rows) {
    throw InputError(message("Column '", array.name, "' has a length of ", values.rows, ", but '", first_array_->name,
                             "' has ", first.rows, "."));
  }
  if (values.place != first.place) {
    throw InputError(message("Columns '", first_array_->name, "' and '", array.name,
                             "' are on different devices. Move them to the same one."));
  }
  place_ = values.place;
  const ArrowFormat format = ArrowFormat::of(values.type);
  return {array.is_boolean ? Type{Kind::boolean} : *cube_type_of(format), format};
}

std::vector<Type> Input::types() const {
  std::vector<Type> types;
  types.reserve(formats_.size());
  for (const std::optional<ColumnFormat>& format : formats_) types.push_back(format ? format->type : Type{});
  return types;
}

std::optional<InputBatch> Input::next() {
  InputBatch batch;
  if (stream_) {
    auto arrow = stream_->next();
    if (!arrow) return std::nullopt;
    batch = batch_of(std::move(arrow));
  } else {
    batch.rows = first_array_->values.rows - rows_read_;
    if (batch.rows == 0) return std::nullopt;
    for (const Array& array : arrays_) {
      batch.chunks.push_back(
          {nullptr, 0, numbers_at(array.values.data, array.values.type, 0, array.values.row_stride)});
    }
  }
  batch.first_row = std::exchange(rows_read_, rows_read_ + batch.rows);
  return batch;
}

InputBatch Input::batch_of(std::shared_ptr<ArrowOwner<ArrowArray>> arrow) const {
  const ArrowArray& whole = **arrow;
  if (whole.n_children != std::ssize(names_) || whole.null_count > 0) {
    throw InputError("An Arrow batch does not match its stream's schema, or has rows that are null as a whole.");
  }
  InputBatch batch{0, whole.length, std::vector<ColumnChunk>(names_.size()), std::move(arrow)};
  for (std::size_t column = 0; column < names_.size(); ++column) {
    if (!formats_[column]) continue;
    const ArrowFormat& format = formats_[column]->arrow;
    const ArrowArray& array = *whole.children[column];
    if (array.length < whole.offset + whole.length || !format.matches(array)) {
      throw InputError(message("Column '", names_[column], "' of an Arrow batch does not match its stream's schema."));
    }
    const Index offset = whole.offset + array.offset;
    const void* values = format.has_values() ? array.buffers[1] : nullptr;
    batch.chunks[column] = {&array, offset, numbers_at(values, format.stored_scalar(), offset)};
  }
  return batch;
}

}  // namespace orefold::cube
