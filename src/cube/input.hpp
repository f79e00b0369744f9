#pragma once

// Arrow streams and arrays, as batches of the columns that a cube reads.

#include "cube/schema.hpp"
#include "data/arrow_stream.hpp"

namespace orefold::cube {

/// How a column's values lie in its buffers.
struct Format {
  enum class Layout : std::uint8_t { numbers, bits, wide_decimal, text, long_text, text_view, nothing };

  Type type{};  ///< A date's scale is 3 if it counts milliseconds and not days.
  Layout layout = Layout::numbers;
  Scalar scalar = Scalar::int64;
  int words = 0;                  ///< Of a wide decimal.
  std::optional<Scalar> index{};  ///< If the values are in a dictionary.
};

/// One column of a batch.
struct Chunk {
  const ArrowArray* array = nullptr;  ///< Null for a caller's array.
  Index offset = 0;
  keyed::Column numbers{};  ///< The values, or their positions in the dictionary, if those are plain numbers.

  bool may_have_nulls() const { return array != nullptr && validity_of(*array) != nullptr; }
};

struct Batch {
  Index first_row = 0;
  Index rows = 0;
  std::vector<Chunk> chunks;  ///< Only those of the chosen columns are filled.
  std::shared_ptr<const void> owner;
};

class Input {
 public:
  explicit Input(const Rows& rows);

  const std::vector<std::string>& names() const { return names_; }

  /// Reads this column from now on, and returns its position. Throws an InputError if a cube cannot hold it.
  int choose(const std::string& name);

  const Format& format(int column) const { return *formats_[column]; }
  std::vector<Type> types() const;
  Place place() const { return place_; }

  /// The length of a caller's arrays, which last as long as this does. Nothing for a stream.
  std::optional<Index> array_rows() const {
    return first_array_ != nullptr ? std::optional(first_array_->values.rows) : std::nullopt;
  }

  /// Nothing at the end.
  std::optional<Batch> next();

 private:
  Format choose_array(const Array& array);
  Batch batch_of(std::shared_ptr<ArrowOwner<ArrowArray>> arrow) const;

  std::vector<Array> arrays_;
  std::unique_ptr<ArrowStream> stream_;
  std::vector<std::string> names_;
  std::vector<std::optional<Format>> formats_;
  const Array* first_array_ = nullptr;
  Place place_ = host;
  Index rows_read_ = 0;
};

inline keyed::Column numbers_at(const void* data, Scalar scalar, Index offset, Index stride = 1) {
  return {.data = data, .offset = offset, .stride = stride, .form = keyed::Column::Form::numbers, .type = scalar};
}

}  // namespace orefold::cube
