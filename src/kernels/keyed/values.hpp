#pragma once

// Vector operators read columns of integers, and functions of them that are computed as they are read.

#include <cstdint>
#include <type_traits>

#include "core/scalar.hpp"
#include "core/unaligned.hpp"

namespace orefold::keyed {

using Word = std::uint64_t;
using Integer = std::int64_t;
__extension__ using Wide = __int128;
__extension__ using WideWord = unsigned __int128;

inline constexpr Word sign_bit = Word{1} << 63;

OREFOLD_SHARED Word low_bits(int count) {
  return count >= 64 ? ~Word{0} : (Word{1} << count) - 1;
}

OREFOLD_SHARED Word bits_at(const Word* words, Word position, int count) {
  const unsigned shift = position % 64;
  Word bits = words[position / 64] >> shift;
  if (shift + count > 64) bits |= words[position / 64 + 1] << (64 - shift);
  return bits & low_bits(count);
}

/// Every number has an ordinal, a signed integer that sorts as it does. Each kind of number has its own mapping.
enum class NumberKind : std::uint8_t { integer, unsigned_integer, real };

inline constexpr Integer infinity_ordinal = 0x7FF0'0000'0000'0000;
inline constexpr Integer nan_ordinal = 0x7FF8'0000'0000'0000;

/// Returns a number's ordinal. Both zeros have one ordinal, and so have all NaNs, which sort last.
template <class T>
OREFOLD_SHARED Integer ordinal_of(T number) {
  if constexpr (std::is_same_v<T, std::uint64_t>) {
    return static_cast<Integer>(number ^ sign_bit);
  } else if constexpr (std::is_integral_v<T>) {
    return number;  // NOLINT(bugprone-signed-char-misuse)
  } else {
    const auto bits = bits_as<Word>(static_cast<double>(number));
    const auto magnitude = static_cast<Integer>(bits & ~sign_bit);
    if (magnitude > infinity_ordinal) return nan_ordinal;
    return (bits & sign_bit) != 0 ? -magnitude : magnitude;
  }
}

OREFOLD_SHARED Word magnitude_of(Integer value) {
  return value < 0 ? -static_cast<Word>(value) : value;
}

OREFOLD_SHARED double real_of(Integer ordinal) {
  return bits_as<double>(magnitude_of(ordinal) | (ordinal & sign_bit));
}

/// A column is a view of integers, which are bit-packed, read from an array, or counted.
struct Column {
  enum class Form : std::uint8_t {
    packed,    ///< A value is base + (field << shift), for `bits`-bit fields. A spare word must follow.
    numbers,   ///< The values are the ordinals of an array of `type`.
    counting,  ///< The values are the items' own positions.
  };

  const void* data = nullptr;
  Index offset = 0;  ///< This and `stride` count bits if the form is packed, and otherwise elements.
  Index stride = 0;
  Integer base = 0;
  std::uint8_t bits = 0;
  std::uint8_t shift = 0;
  Form form = Form::packed;
  Scalar type = Scalar::int64;

  static Column constant(Integer value) { return {.base = value}; }
  static Column counting() { return {.stride = 1, .form = Form::counting}; }

  template <class T>
  static Column of(const T* numbers) {
    return {.data = numbers, .stride = 1, .form = Form::numbers, .type = scalar_of<T>()};
  }

  OREFOLD_SHARED bool is_constant() const { return form == Form::packed && bits == 0; }

  Column from(Index first) const {
    Column rest = *this;
    rest.offset += first * stride;
    return rest;
  }

  OREFOLD_SHARED Integer operator[](Index item) const {
    const Index at = offset + item * stride;
    if (form == Form::counting) return at;
    if (form == Form::numbers) return number_at(at);
    if (bits == 0) return base;
    return static_cast<Integer>(base + (bits_at(static_cast<const Word*>(data), at, bits) << shift));
  }

 private:
  template <class T>
  OREFOLD_SHARED Integer read(Index at) const {
    return ordinal_of(value_at<T>(data, at));
  }

  OREFOLD_SHARED Integer number_at(Index at) const {
    switch (type) {
      case Scalar::int64: return read<std::int64_t>(at);
      case Scalar::int32: return read<std::int32_t>(at);
      case Scalar::int16: return read<std::int16_t>(at);
      case Scalar::int8: return read<std::int8_t>(at);
      case Scalar::uint64: return read<std::uint64_t>(at);
      case Scalar::uint32: return read<std::uint32_t>(at);
      case Scalar::uint16: return read<std::uint16_t>(at);
      case Scalar::uint8: return read<std::uint8_t>(at);
      case Scalar::float16: return read<Half>(at);
      case Scalar::float32: return read<float>(at);
      case Scalar::float64: break;
    }
    return read<double>(at);
  }
};

/// Exact sums are kept as sums of digits. The digit at position p counts units of 2^(32 p), for every number alike.
inline constexpr int digit_bits = 32;

/// Represents a finite number as magnitude * 2^exponent. Infinities and NaN have a magnitude of zero.
struct BinaryNumber {
  Word magnitude;
  int exponent = 0;
  bool negative;

  OREFOLD_SHARED BinaryNumber(Integer ordinal, NumberKind number)
      : magnitude(magnitude_of(ordinal)), negative(ordinal < 0) {
    if (number == NumberKind::unsigned_integer) {
      magnitude = ordinal ^ sign_bit;
      negative = false;
    } else if (number == NumberKind::real) {
      const auto field = static_cast<int>(magnitude >> 52);
      magnitude = field >= 0x7FF ? 0 : (magnitude & low_bits(52)) | (field > 0 ? Word{1} << 52 : 0);
      exponent = (field > 0 ? field : 1) - 1075;
    }
  }

  OREFOLD_SHARED Integer digit(int position) const {
    const int shift = exponent - position * digit_bits;
    if (shift >= digit_bits || shift <= -64) return 0;
    const auto digit = static_cast<Integer>((shift >= 0 ? magnitude << shift : magnitude >> -shift) & 0xFFFF'FFFFU);
    return negative ? -digit : digit;
  }

  OREFOLD_SHARED Integer digit_of_product(const BinaryNumber& other, int position) const {
    const int shift = exponent + other.exponent - position * digit_bits;
    if (shift >= digit_bits || shift <= -128) return 0;
    const WideWord product = WideWord{magnitude} * other.magnitude;
    const Integer digit = static_cast<std::uint32_t>(shift >= 0 ? product << shift : product >> -shift);
    return negative != other.negative ? -digit : digit;
  }

  /// Returns the exponent of the one bit that is set in `bit`.
  OREFOLD_SHARED int exponent_of(Word bit) const {
    return exponent + static_cast<int>(bits_as<Word>(static_cast<double>(bit)) >> 52) - 1023;
  }
};

/// This lies beyond the exponent of any bit of a double.
inline constexpr int no_bit = 4096;

/// A logarithmic bucket is a number's exponent and its top mantissa bits, as in DDSketch (Masson, Rim and Lee, 2019)
/// but without a logarithm. Buckets sort as their numbers do, and zero, each infinity and NaN have their own.
inline constexpr int bucket_bits = 6;
inline constexpr int bucket_bias = 1075;
inline constexpr Integer infinity_bucket = Integer{1024 + bucket_bias} << bucket_bits;

OREFOLD_SHARED Integer bucket_of(Integer ordinal, NumberKind number) {
  const BinaryNumber binary(ordinal, number);
  Integer bucket = 0;
  if (binary.magnitude != 0) {
    bucket = static_cast<Integer>(bits_as<Word>(static_cast<double>(binary.magnitude)) >> (52 - bucket_bits)) +
             Integer{binary.exponent - 1023 + bucket_bias} * (1 << bucket_bits);
  } else if (number == NumberKind::real && ordinal != 0) {
    bucket = infinity_bucket + (ordinal == nan_ordinal ? 1 : 0);
  }
  return binary.negative ? -bucket : bucket;
}

/// Names the function that `Values` applies to each value of its column.
enum class Map : std::uint8_t {
  none,
  offset,            ///< It gives value - origin.
  table,             ///< It gives table[value - origin].
  search,            ///< It gives the position of the value in a sorted table that holds it.
  digit,             ///< It gives the digit at `position` of the number with this ordinal.
  digit_of_square,   ///< It gives that digit of the number's square.
  digit_of_product,  ///< It gives that digit of the product with the guard, which is then a number's ordinal too.
  bucket,            ///< It gives the number's logarithmic bucket.
  high_bits,         ///< It gives (value - origin) >> position, after a lookup in the table if there is one.
  lowest_bit,        ///< It gives the exponent of the number's lowest set bit, or `no_bit`.
  finite,            ///< It gives a real's ordinal, or 0 for an infinity or NaN.
  plus_infinity,     ///< It gives 1 if a real is infinity or NaN.
  minus_infinity,    ///< It gives 1 if a real is minus infinity or NaN.
};

/// This is a lazily mapped column. An item's value is map(column[item]), or `otherwise` where the guard is zero.
struct Values {
  Column column{};
  Column guard = Column::constant(1);
  Integer otherwise = 0;
  Map map = Map::none;
  NumberKind number = NumberKind::integer;
  NumberKind guard_number = NumberKind::integer;
  int position = 0;
  const Integer* table = nullptr;
  Index table_size = 0;
  Integer origin = 0;

  Values from(Index first) const {
    Values rest = *this;
    rest.column = column.from(first);
    rest.guard = guard.from(first);
    return rest;
  }

  /// Returns whether these are the column's own values, with no map or guard.
  OREFOLD_SHARED bool is_plain() const { return map == Map::none && guard.is_constant() && guard.base != 0; }

  OREFOLD_SHARED Integer at(Index item, Integer added = 0) const {
    const Integer second = guard[item];
    return is_guarded_out(second) ? otherwise : mapped(map, column[item] + added, second);
  }

  OREFOLD_SHARED bool is_guarded_out(Integer second) const { return second == 0 && map != Map::digit_of_product; }

  /// Applies `how`, which must equal `map`. A loop that passes it as a constant has no switch in it. `second` is the
  /// guard's value.
  OREFOLD_SHARED Integer mapped(Map how, Integer value, Integer second = 1) const {
    switch (how) {
      case Map::none: break;
      case Map::offset: return value - origin;
      case Map::table: return table[value - origin];
      case Map::search: return search(value);
      case Map::digit: return BinaryNumber(value, number).digit(position);
      case Map::digit_of_square: return BinaryNumber(value, number).digit_of_product({value, number}, position);
      case Map::digit_of_product: return BinaryNumber(value, number).digit_of_product({second, guard_number}, position);
      case Map::bucket: return bucket_of(value, number);
      case Map::high_bits: return ((table != nullptr ? table[value] : value) - origin) >> position;
      case Map::lowest_bit: {
        const BinaryNumber binary(value, number);
        return binary.magnitude == 0 ? no_bit : binary.exponent_of(binary.magnitude & -binary.magnitude);
      }
      case Map::finite: return magnitude_of(value) < Word{infinity_ordinal} ? value : 0;
      case Map::plus_infinity: return value >= infinity_ordinal ? 1 : 0;
      case Map::minus_infinity: return value == -infinity_ordinal || value == nan_ordinal ? 1 : 0;
    }
    return value;
  }

 private:
  OREFOLD_SHARED Index search(Integer value) const {
    Index first = 0;
    for (Index left = table_size; left > 1; left -= left / 2) first += table[first + left / 2] <= value ? left / 2 : 0;
    return first;
  }
};

/// Names the operation by which a reduction combines two integers.
enum class Combine : std::uint8_t { add, min, max };

OREFOLD_SHARED Integer identity_of(Combine combine) {
  if (combine == Combine::add) return 0;
  return combine == Combine::min ? INT64_MAX : INT64_MIN;
}

OREFOLD_SHARED Integer combined(Combine combine, Integer left, Integer right) {
  if (combine == Combine::add) return static_cast<Integer>(static_cast<Word>(left) + right);
  return (combine == Combine::min) == (left < right) ? left : right;
}

/// Moves all of `low` that does not fit in a signed digit to `high`.
OREFOLD_SHARED void carry_digit(Integer& low, Integer& high) {
  const Integer kept = static_cast<std::int32_t>(low);
  high = combined(Combine::add, high, (low >> digit_bits) + (kept < 0 ? 1 : 0));
  low = kept;
}

}  // namespace orefold::keyed
