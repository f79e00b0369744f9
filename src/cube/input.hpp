#pragma once

// Arrow streams and arrays, read as the ordinals of a cube's columns.

#include <functional>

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

/// Reads one column of an input as one column of a cube.
class ColumnReader {
 public:
  using Intern = std::function<Integer(std::string_view)>;

  ColumnReader(Axis column, const Format& format) : column_(std::move(column)), format_(format) {}

  const Axis& column() const { return column_; }

  /// Whether the chunks' `numbers` are the ordinals as they are.
  bool is_plain() const;

  /// Fills the ordinals and whether each is valid. Text gets the numbers that `intern` gives it.
  /// Throws an InputError that names a value which the column cannot hold.
  void read(const Batch& batch, const Chunk& chunk, Index first, std::span<Integer> out, std::uint8_t* valid,
            const Intern& intern) const;

 private:
  Integer stored_at(const ArrowArray& array, Index position, Index row, const Intern& intern) const;
  void look_up(const ArrowArray& dictionary, Index first_row, std::span<Integer> inout, std::uint8_t* valid,
               const Intern& intern) const;
  bool can_convert() const;
  bool needs_conversion() const;
  void convert(Index first_row, std::span<Integer> out, const std::uint8_t* valid) const;
  std::optional<Integer> convert_number(Integer ordinal) const;
  std::optional<Integer> convert_time(Integer ticks) const;
  [[noreturn]] void reject(Index row, const std::string& complaint) const;

  Axis column_;
  Format format_;
};

}  // namespace orefold::cube
