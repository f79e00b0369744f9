#pragma once

// Reads Arrow streams and arrays as batches of the columns that a cube needs.

#include "cube/schema.hpp"
#include "data/arrow_stream.hpp"

namespace orefold::cube {

/// Describes an input column's type in the cube's terms, and how its values lie in their buffers.
struct ColumnFormat {
  Type type{};  ///< A date's scale is 3 if it counts milliseconds and not days.
  ArrowFormat arrow{};
};

/// A chunk is one column of a batch.
struct ColumnChunk {
  const ArrowArray* array = nullptr;  ///< It is null for a caller's array.
  Index offset = 0;
  keyed::Column numbers{};  ///< These are the values or their dictionary indices, if those are plain numbers.

  bool may_have_nulls() const { return array != nullptr && validity_of(*array) != nullptr; }
};

/// Holds consecutive rows of the input, and keeps their memory alive.
struct InputBatch {
  Index first_row = 0;
  Index rows = 0;
  std::vector<ColumnChunk> chunks;  ///< Only those of the chosen columns are filled.
  std::shared_ptr<const void> owner;
};

/// Reads chosen columns from a caller's arrays or an Arrow stream, a batch at a time.
class Input {
 public:
  explicit Input(const Rows& rows);

  const std::vector<std::string>& names() const { return names_; }

  /// Reads this column from now on, and returns its position. Throws an InputError if a cube cannot hold it.
  int choose(const std::string& name);

  const ColumnFormat& format(int column) const { return *formats_[column]; }
  std::vector<Type> types() const;
  Place place() const { return place_; }

  /// Returns the length of a caller's arrays, which last as long as this does, or nothing for a stream.
  std::optional<Index> array_rows() const {
    return first_array_ != nullptr ? std::optional(first_array_->values.rows) : std::nullopt;
  }

  /// Returns the next batch, or nothing at the end.
  std::optional<InputBatch> next();

 private:
  ColumnFormat choose_array(const Array& array);
  InputBatch batch_of(std::shared_ptr<ArrowOwner<ArrowArray>> arrow) const;

  std::vector<Array> arrays_;
  std::unique_ptr<ArrowStream> stream_;
  std::vector<std::string> names_;
  std::vector<std::optional<ColumnFormat>> formats_;
  const Array* first_array_ = nullptr;
  Place place_ = host;
  Index rows_read_ = 0;
};

inline keyed::Column numbers_at(const void* data, Scalar scalar, Index offset, Index stride = 1) {
  return {.data = data, .offset = offset, .stride = stride, .form = keyed::Column::Form::numbers, .type = scalar};
}

}  // namespace orefold::cube
