#pragma once

// A cube's columns and its SQL share these types and scalar values.

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "cube/time_zone.hpp"
#include "kernels/keyed/values.hpp"

namespace orefold::cube {

using keyed::Integer;
using keyed::Wide;
using keyed::Word;

/// Files store these numbers, so they never change.
enum class Kind : std::uint8_t { null, boolean, integer, unsigned_integer, decimal, real, text, date, timestamp };
/// A grain is the period to which a time dimension is truncated. Files store these numbers too.
enum class Grain : std::uint8_t { none, second, minute, hour, day, week, month, quarter, year };

inline constexpr int max_digits = 38;

/// Describes the type of a column or an expression.
struct Type {
  Kind kind = Kind::null;
  int scale = 0;           ///< A decimal, or a timestamp's seconds, has this many digits after the point.
  bool is_utc = false;     ///< It is true if a timestamp has a time zone, and so is an instant that counts in UTC.
  bool is_single = false;  ///< It is true for a float32, whose value is still held as a double.
  const TimeZone* zone = nullptr;  ///< An instant has the calendar of this zone.

  bool operator==(const Type&) const = default;

  bool is_exact() const { return kind == Kind::integer || kind == Kind::unsigned_integer || kind == Kind::decimal; }
  bool is_number() const { return is_exact() || kind == Kind::real; }
  bool is_time() const { return kind == Kind::date || kind == Kind::timestamp; }

  /// Returns a timestamp with this type's zone, or none, and with so many digits after the point.
  Type as_timestamp(int digits) const { return {Kind::timestamp, digits, is_utc, false, zone}; }

  keyed::NumberKind number() const {
    if (kind == Kind::real) return keyed::NumberKind::real;
    return kind == Kind::unsigned_integer ? keyed::NumberKind::unsigned_integer : keyed::NumberKind::integer;
  }
};

/// Holds one scalar, whose type decides the member. Booleans, integers, decimals without their point, and dates and
/// timestamps in nanoseconds since 1970 are all `exact`.
struct Value {
  union {
    Wide exact = 0;
    double real;
    std::string_view text;
  };
  bool is_null = true;

  Value() {}  // NOLINT(modernize-use-equals-default): the union's member has a constructor.
  explicit Value(Wide number) : exact(number), is_null(false) {}
  explicit Value(double number) : real(number), is_null(false) {}
  explicit Value(std::string_view words) : text(words), is_null(false) {}
  static Value of(bool truth) { return Value(Wide{truth}); }

  bool is_true() const { return !is_null && exact != 0; }
};

/// Returns a negative number, zero or a positive one. NULL comes last, and NaN just before it.
int compare(Kind kind, const Value& left, const Value& right);

Wide power_of_ten(int digits);

/// Returns the double that is nearest to a decimal.
double to_real(Wide unscaled, int scale);

/// Returns the value that a column keeps as this ordinal. With a grain, ordinals count its periods.
Value decode(const Type& type, Grain grain, Integer ordinal);

/// Returns the middle of a logarithmic bucket, which is within 0.8% of every number in it.
Value decode_bucket(const Type& type, Integer bucket);

/// Returns the type that SQL sees.
inline Type sql_type(const Type& type) {
  return type.kind == Kind::unsigned_integer ? Type{Kind::integer} : type;
}

std::string name_of(const Type& type);
std::string to_text(const Type& type, const Value& value);

std::string lower_case(std::string_view text);

/// Returns " Did you mean 'x'?" if one of the names is close, and otherwise nothing.
std::string suggestion(std::string_view wrong, std::span<const std::string> names);

/// Returns the names, quoted and separated by commas.
std::string listing(std::span<const std::string> names);

}  // namespace orefold::cube
