#include "data/arrow_batch.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>

#include "core/message.hpp"
#include "orefold/error.hpp"

namespace orefold {
namespace {

template <class T>
void mark_nulls(const std::uint8_t* validity, Index first, Index rows, T* out, Index stride) {
  for (Index row = 0; validity != nullptr && row < rows; ++row) {
    if (!bit_at(validity, first + row)) out[row * stride] = std::numeric_limits<T>::quiet_NaN();
  }
}

/// Interleaves four columns, four rows at a time. `rows` is a multiple of four.
template <class T>
void interleave_four(const std::array<const void*, 4>& columns, Index rows, T* out, Index stride) {
  using Four [[gnu::vector_size(4 * sizeof(T))]] = T;
  for (Index row = 0; row < rows; row += 4) {
    Four in[4];
    for (int at = 0; at < 4; ++at) std::memcpy(&in[at], static_cast<const T*>(columns[at]) + row, sizeof(Four));
    for (int at = 0; at < 4; ++at) {
      const Four line{in[0][at], in[1][at], in[2][at], in[3][at]};
      std::memcpy(out + (row + at) * stride, &line, sizeof line);
    }
  }
}

ArrowField field_of(const ArrowSchema& column) {
  ArrowField field{column.name != nullptr ? column.name : "", decode_format(column)};
  for (const ArrowType type : {ArrowType::real, ArrowType::integer, ArrowType::boolean, ArrowType::null}) {
    if (field.format.is_plain(type)) return field;
  }
  throw InputError(message(
      "Column '", field.name, "' does not hold floats, integers or booleans (its Arrow format is '", column.format,
      column.dictionary != nullptr ? "', with a dictionary" : "'", "). Cast it, or leave it out."));
}

}  // namespace

void require_record_batches(const ArrowSchema& schema) {
  if (decode_format(schema).is_plain(ArrowType::record)) return;
  throw InputError(message("An Arrow stream must hold record batches, not arrays of format '", schema.format, "'."));
}

std::vector<ArrowField> fields_of(const ArrowSchema& schema) {
  require_record_batches(schema);
  std::vector<ArrowField> fields;
  fields.reserve(schema.n_children);
  for (Index column = 0; column < schema.n_children; ++column) fields.push_back(field_of(*schema.children[column]));
  return fields;
}

ArrowBatch::ArrowBatch(const std::vector<ArrowField>& fields, ArrowArray& array) : array_(array) {
  if (array_->n_children != std::ssize(fields) || rows() < 0) {
    throw InputError(message("An Arrow batch has ", array_->n_children, " columns and ", rows(),
                             " rows, but its stream has ", fields.size(), " columns."));
  }
  for (const ArrowField& field : fields) {
    const ArrowArray& child = *array_->children[columns_.size()];
    const bool has_values = field.format.has_values() && rows() > 0;
    if (child.length < array_->offset + rows() ||
        (has_values && (child.n_buffers != 2 || child.buffers[1] == nullptr))) {
      throw InputError(message("Column '", field.name, "' of an Arrow batch lacks some of its values."));
    }
    columns_.push_back({field.format.layout, field.format.scalar, has_values ? child.buffers[1] : nullptr,
                        validity_of(child), child.offset + array_->offset});
  }
}

template <class T>
const void* ArrowBatch::Column::plain(Index row) const {
  const Scalar wanted = std::is_same_v<T, float> ? Scalar::float32 : Scalar::float64;
  if (layout != ArrowLayout::numbers || type != wanted || validity != nullptr) return nullptr;
  return static_cast<const T*>(values) + offset + row;
}

template <class T>
void ArrowBatch::copy_column(const Column& column, Index first, Index rows, T* out, Index stride) {
  first += column.offset;
  const auto fill = [&](const auto& read) {
    for (Index row = 0; row < rows; ++row) out[row * stride] = read(first + row);
  };
  if (column.layout == ArrowLayout::none) return fill([](Index) { return std::numeric_limits<T>::quiet_NaN(); });
  if (column.layout == ArrowLayout::bits) {
    fill([&](Index row) { return static_cast<T>(bit_at(column.values, row)); });
  } else {
    visit_scalar(column.type, [&]<class Stored>(Stored) {
      using Through = std::conditional_t<std::is_same_v<Stored, T>, T, double>;
      fill([values = column.values](Index row) {
        return static_cast<T>(static_cast<Through>(value_at<Stored>(values, row)));
      });
    });
  }
  mark_nulls(column.validity, first, rows, out, stride);
}

template <class T>
void ArrowBatch::copy(Index first_row, Index rows, Index first_column, Index columns, T* out) const {
  // Every column passes over a tile of the output while that is in the nearest cache.
  const Index tile = std::max<Index>((16 << 10) / (columns * Index{sizeof(T)}), 32);
  for (Index done = 0; done < rows; done += tile) {
    const Index count = std::min(tile, rows - done);
    const auto copy_one = [&](Index column, Index skipped) {
      copy_column(columns_[first_column + column], first_row + done + skipped, count - skipped,
                  out + (done + skipped) * columns + column, columns);
    };
    Index column = 0;
    for (; column + 4 <= columns; column += 4) {
      std::array<const void*, 4> plain{};
      for (int at = 0; at < 4; ++at) plain[at] = columns_[first_column + column + at].plain<T>(first_row + done);
      const Index interleaved = std::ranges::count(plain, nullptr) == 0 ? count / 4 * 4 : 0;
      interleave_four(plain, interleaved, out + done * columns + column, columns);
      for (int at = 0; at < 4 && interleaved < count; ++at) copy_one(column + at, interleaved);
    }
    for (; column < columns; ++column) copy_one(column, 0);
    for (column = 0; column < columns && validity_of(*array_) != nullptr; ++column) {
      mark_nulls(validity_of(*array_), array_->offset + first_row + done, count, out + done * columns + column,
                 columns);
    }
  }
}

template void ArrowBatch::copy(Index, Index, Index, Index, float*) const;
template void ArrowBatch::copy(Index, Index, Index, Index, double*) const;

}  // namespace orefold
