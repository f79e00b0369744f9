#pragma once

// Decodes the format strings of Arrow's C data interface. Each reader of Arrow only says which types it takes.

#include <optional>

#include "data/arrow_abi.hpp"
#include "orefold/matrix.hpp"

namespace orefold {

/// A logical type says what an array's values mean.
enum class ArrowType : std::uint8_t {
  unsupported,  ///< This stands for every type that no reader takes.
  null,
  boolean,
  integer,
  real,
  decimal,
  text,
  date,
  timestamp,
  list,
  record,  ///< Arrow calls this a struct.
};

/// A physical layout says what an array's buffers hold after the validity bitmap.
enum class ArrowLayout : std::uint8_t {
  none,          ///< There are no such buffers.
  bits,          ///< Each value is one bit.
  numbers,       ///< Each value is one `scalar`.
  wide_decimal,  ///< Each value is `words` 64-bit words, of which the lowest comes first.
  text,          ///< Offsets of 32 bits point into one buffer of letters.
  long_text,     ///< Offsets of 64 bits point into one buffer of letters.
  text_view,     ///< Each value is 16 bytes, which hold a short text or point to a longer one.
  list,          ///< Offsets of the type `scalar` point into the child array.
};

/// The decoded type and layout of an Arrow array. With a dictionary, they are those of the dictionary's values.
struct ArrowFormat {
  ArrowType type = ArrowType::unsupported;
  ArrowLayout layout = ArrowLayout::none;
  Scalar scalar = Scalar::int64;
  /// A decimal, or a time's seconds, has this many digits after the point. A date with a scale of 0 counts days.
  int scale = 0;
  int words = 0;
  bool has_time_zone = false;
  std::optional<Scalar> index{};  ///< This is the type of the indices, if the values are in a dictionary.

  /// Returns the format of an array of plain numbers.
  static ArrowFormat of(Scalar scalar) {
    return {scalar <= Scalar::float64 ? ArrowType::real : ArrowType::integer, ArrowLayout::numbers, scalar};
  }

  bool operator==(const ArrowFormat&) const = default;

  /// Returns whether the array itself holds values of this type, with no dictionary.
  bool is_plain(ArrowType wanted) const { return type == wanted && !index; }

  /// Returns whether the array has a buffer of values or of indices.
  bool has_values() const { return index || layout != ArrowLayout::none; }

  /// Returns the type of the numbers in the array's own buffer, which are indices if it has a dictionary.
  Scalar stored_scalar() const { return index.value_or(scalar); }

  /// Returns whether the array has the buffer of values and the dictionary that this format calls for.
  bool matches(const ArrowArray& array) const {
    return (!has_values() || array.n_buffers >= 2) && index.has_value() == (array.dictionary != nullptr);
  }
};

/// Decodes a schema's format and its dictionary's, but not its children's. A dictionary of dictionaries is unsupported.
ArrowFormat decode_format(const ArrowSchema& schema);

}  // namespace orefold
