#pragma once

// The types of a cube's columns and of SQL, and single values of them.

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "kernels/keyed/values.hpp"

namespace orefold::cube {

using keyed::Integer;
using keyed::Wide;
using keyed::Word;

/// Files store these numbers, so they never change.
enum class Kind : std::uint8_t { null, boolean, integer, unsigned_integer, decimal, real, text, date, timestamp };
enum class Grain : std::uint8_t { none, second, minute, hour, day, week, month, quarter, year };

inline constexpr int max_digits = 38;

struct Type {
  Kind kind = Kind::null;
  int scale = 0;           ///< The digits after the point, of a decimal or of a timestamp's seconds.
  bool is_utc = false;     ///< Whether a timestamp has a time zone.
  bool is_single = false;  ///< Whether a real is a float32. Its value is still held as a double.

  bool operator==(const Type&) const = default;

  bool is_exact() const { return kind == Kind::integer || kind == Kind::unsigned_integer || kind == Kind::decimal; }
  bool is_number() const { return is_exact() || kind == Kind::real; }
  bool is_time() const { return kind == Kind::date || kind == Kind::timestamp; }

  keyed::Number number() const {
    if (kind == Kind::real) return keyed::Number::real;
    return kind == Kind::unsigned_integer ? keyed::Number::unsigned_integer : keyed::Number::integer;
  }
};

/// Which member holds it depends on its type. Booleans, integers, decimals without their point, and dates and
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

/// Negative, zero or positive. NULL comes last, and NaN just before it.
int compare(Kind kind, const Value& left, const Value& right);

Wide power_of_ten(int digits);

/// The nearest double.
double to_real(Wide unscaled, int scale);

/// The value that a column keeps as this ordinal. With a grain, ordinals count its periods.
Value decode(const Type& type, Grain grain, Integer ordinal);

/// The type that SQL sees.
inline Type sql_type(const Type& type) {
  return type.kind == Kind::unsigned_integer ? Type{Kind::integer} : type;
}

std::string name_of(const Type& type);
std::string to_text(const Type& type, const Value& value);

std::string lower_case(std::string_view text);

/// " Did you mean 'x'?" if one of the names is close, and otherwise nothing.
std::string suggestion(std::string_view wrong, std::span<const std::string> names);

/// The names, quoted and separated by commas.
std::string listing(std::span<const std::string> names);

}  // namespace orefold::cube
