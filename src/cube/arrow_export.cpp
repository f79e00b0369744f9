// Exports a result as an Arrow stream of one batch. Columns of 64 bits are shared, not copied.

#include "data/arrow_export.hpp"

#include <algorithm>
#include <cstring>

#include "core/message.hpp"
#include "cube/result.hpp"

namespace orefold::cube {
namespace {

using Columns = std::shared_ptr<const std::vector<ResultColumn>>;

bool has_long_text(const ResultColumn& column) {
  return column.texts.letters.size() > INT32_MAX;
}

bool is_wide(const ResultColumn& column) {
  return column.type.kind == Kind::decimal || !column.highs.empty();
}

std::string format_of(const ResultColumn& column) {
  if (is_wide(column)) return message("d:", max_digits, ",", column.type.scale);
  switch (column.type.kind) {
    case Kind::boolean: return "b";
    case Kind::real: return column.type.is_single ? "f" : "g";
    case Kind::text: return has_long_text(column) ? "U" : "u";
    case Kind::date: return "tdD";
    case Kind::timestamp:
      return message(column.type.scale == 9 ? "tsn:" : "tsu:", column.type.is_utc ? name_of(column.type.zone) : "");
    default: return "l";
  }
}

template <class Flags>
void set_bits(const Flags& flags, void* bits) {
  for (std::size_t row = 0; row < flags.size(); ++row) {
    static_cast<std::uint8_t*>(bits)[row / 8] |= (flags[row] != 0 ? 1U : 0U) << row % 8;
  }
}

/// Writes the values to `out` as T, after `first` zeros.
template <class T>
void narrow(std::span<const Integer> values, Index first, std::vector<Integer>& out) {
  out.resize(values.size() * sizeof(T) / 8 + 2);
  for (Index position = first; const Integer value : values) {
    const T narrowed = std::is_integral_v<T> ? static_cast<T>(value) : static_cast<T>(bits_as<double>(value));
    std::memcpy(reinterpret_cast<char*>(out.data()) + sizeof(T) * position++, &narrowed, sizeof narrowed);
  }
}

const void* values_of(const ResultColumn& column, std::vector<Integer>& converted) {
  if (is_wide(column)) {
    for (Index row = 0; row < column.size(); ++row) {
      converted.insert(converted.end(),
                       {column.lows[row], column.highs.empty() ? column.lows[row] >> 63 : column.highs[row]});
    }
  } else if (column.type.kind == Kind::boolean) {
    converted.resize(divide_up(column.size(), 64));
    set_bits(column.lows, converted.data());
  } else if (column.type.kind == Kind::text) {
    (has_long_text(column) ? narrow<std::int64_t> : narrow<std::int32_t>)(column.texts.ends, 1, converted);
  } else if (column.type.kind == Kind::date) {
    narrow<std::int32_t>(column.lows, 0, converted);
  } else if (column.type.is_single) {
    narrow<float>(column.lows, 0, converted);
  } else {
    return column.lows.data();
  }
  return converted.data();
}

ExportedArray export_column(const Columns& columns, const ResultColumn& column) {
  struct Memory {
    Columns columns;
    std::vector<std::uint8_t> validity{};
    std::vector<Integer> converted{};
  };
  const auto memory = std::make_shared<Memory>(Memory{columns});
  const Index nulls = std::ranges::count(column.valid, 0);
  if (nulls > 0) {
    memory->validity.resize(divide_up(column.size(), 8));
    set_bits(column.valid, memory->validity.data());
  }
  ExportedArray array{column.size(), {memory->validity.data(), values_of(column, memory->converted)}, memory};
  if (column.type.kind == Kind::text) array.buffers.push_back(column.texts.letters.data());
  array.nulls = nulls;
  return array;
}

}  // namespace

void Result::to_arrow(ArrowArrayStream* out) const {
  std::vector<ExportedField> fields;
  fields.reserve(names_.size());
  for (std::size_t column = 0; column < names_.size(); ++column) {
    fields.push_back({names_[column], format_of((*columns_)[column])});
  }
  const auto only_batch = [columns = columns_](Index /*batch*/) {
    std::vector<ExportedArray> arrays;
    arrays.reserve(columns->size());
    for (const ResultColumn& column : *columns) arrays.push_back(export_column(columns, column));
    return arrays;
  };
  export_batches(std::move(fields), rows() > 0 ? 1 : 0, only_batch, out);
}

}  // namespace orefold::cube
