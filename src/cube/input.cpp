#include "cube/input.hpp"

#include <charconv>

#include "core/message.hpp"
#include "orefold/error.hpp"

namespace orefold::cube {
namespace {

using Layout = ColumnFormat::Layout;

ColumnFormat format_of(Scalar scalar) {
  const Kind whole = scalar == Scalar::uint64 ? Kind::unsigned_integer : Kind::integer;
  const Type real{.kind = Kind::real, .is_single = scalar != Scalar::float64};
  return {scalar <= Scalar::float64 ? real : Type{whole}, Layout::numbers, scalar};
}

/// Parses Arrow's format "d:precision,scale", which ",bits" may follow.
std::optional<ColumnFormat> decimal_format(std::string_view text) {
  std::array<int, 3> numbers{0, 0, 128};
  const char* const end = text.data() + text.size();
  const char* next = text.data() + 1;
  for (int& number : numbers) next = next < end ? std::from_chars(next + 1, end, number).ptr : end;
  const auto [precision, scale, bits] = numbers;
  if (scale < 0 || scale > max_digits) return std::nullopt;
  const Type type{Kind::decimal, scale};
  if (bits > 64) return ColumnFormat{type, Layout::wide_decimal, Scalar::int64, bits / 64};
  return ColumnFormat{type, Layout::numbers, bits == 32 ? Scalar::int32 : Scalar::int64};
}

std::optional<ColumnFormat> plain_format(std::string_view text) {
  if (const auto scalar = number_of_format(text)) return format_of(*scalar);
  if (text == "n") return ColumnFormat{{}, Layout::nothing};
  if (text == "b") return ColumnFormat{{Kind::boolean}, Layout::bits};
  if (text == "u") return ColumnFormat{{Kind::text}, Layout::text};
  if (text == "U") return ColumnFormat{{Kind::text}, Layout::long_text};
  if (text == "vu") return ColumnFormat{{Kind::text}, Layout::text_view};
  if (text == "tdD") return ColumnFormat{{Kind::date}, Layout::numbers, Scalar::int32};
  if (text == "tdm") return ColumnFormat{{Kind::date, 3}};
  if (text.starts_with("d:")) return decimal_format(text);
  const std::size_t unit = text.size() >= 4 ? std::string_view("smun").find(text[2]) : std::string_view::npos;
  if (!text.starts_with("ts") || unit == std::string_view::npos) return std::nullopt;
  return ColumnFormat{{Kind::timestamp, 3 * static_cast<int>(unit), text.size() > 4}};
}

ColumnFormat format_of(const ArrowSchema& column, const std::string& name) {
  const ArrowSchema& values = column.dictionary != nullptr ? *column.dictionary : column;
  std::optional<ColumnFormat> format = values.dictionary == nullptr ? plain_format(values.format) : std::nullopt;
  if (!format) {
    throw InputError(message("Column '", name, "' has a type that a cube cannot hold (its Arrow format is '",
                             values.format, "'). Cast it to numbers, booleans, text, dates or timestamps."));
  }
  if (column.dictionary != nullptr) format->index = number_of_format(column.format);
  return *format;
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
  return array.is_boolean ? ColumnFormat{{Kind::boolean}, Layout::numbers, values.type} : format_of(values.type);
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
    const ColumnFormat& format = *formats_[column];
    const ArrowArray& array = *whole.children[column];
    const bool has_values = format.index || format.layout != Layout::nothing;
    if (array.length < whole.offset + whole.length || (has_values && array.n_buffers < 2) ||
        format.index.has_value() != (array.dictionary != nullptr)) {
      throw InputError(message("Column '", names_[column], "' of an Arrow batch does not match its stream's schema."));
    }
    const Index offset = whole.offset + array.offset;
    const void* values = has_values ? array.buffers[1] : nullptr;
    batch.chunks[column] = {&array, offset, numbers_at(values, format.index.value_or(format.scalar), offset)};
  }
  return batch;
}

}  // namespace orefold::cube
