#include "cube/types.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <numeric>
#include <vector>

#include "core/message.hpp"
#include "cube/calendar.hpp"

namespace orefold::cube {
namespace {

template <class T>
int order_of(const T& left, const T& right) {
  return left < right ? -1 : (right < left ? 1 : 0);
}

std::string decimal_text(Wide unscaled, int scale) {
  std::string text;
  auto rest = unscaled < 0 ? -static_cast<keyed::WideWord>(unscaled) : static_cast<keyed::WideWord>(unscaled);
  for (int digit = 0; rest != 0 || digit <= scale; ++digit, rest /= 10) {
    if (digit == scale && scale > 0) text += '.';
    text += static_cast<char>('0' + static_cast<int>(rest % 10));
  }
  if (unscaled < 0) text += '-';
  return {text.rbegin(), text.rend()};
}

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t column = 1; column <= to.size(); ++column) {
      const std::size_t replaced = diagonal + (letter != to[column - 1] ? 1 : 0);
      diagonal = row[column];
      row[column] = std::min({replaced, diagonal + 1, row[column - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

int compare(Kind kind, const Value& left, const Value& right) {
  if (left.is_null || right.is_null) return order_of(left.is_null, right.is_null);
  if (kind == Kind::text) return left.text.compare(right.text);
  if (kind == Kind::real) return order_of(keyed::ordinal_of(left.real), keyed::ordinal_of(right.real));
  return order_of(left.exact, right.exact);
}

Wide power_of_ten(int digits) {
  static constexpr auto powers = [] {
    std::array<Wide, max_digits + 1> all{1};
    for (int digit = 1; digit <= max_digits; ++digit) all[digit] = 10 * all[digit - 1];
    return all;
  }();
  return powers.at(digits);
}

double to_real(Wide unscaled, int scale) {
  constexpr Wide exact_below = Wide{1} << 53;
  if (scale == 0 || (scale <= 22 && -exact_below < unscaled && unscaled < exact_below)) {
    return static_cast<double>(unscaled) / static_cast<double>(power_of_ten(scale));
  }
  const std::string text = decimal_text(unscaled, scale);
  double real = 0;
  std::from_chars(text.data(), text.data() + text.size(), real);
  return real;
}

Value decode(const Type& type, Grain grain, Integer ordinal) {
  if (type.kind == Kind::real) return Value(keyed::real_of(ordinal));
  if (type.kind == Kind::unsigned_integer) return Value(Wide{ordinal ^ keyed::sign_bit});
  if (!type.is_time()) return Value(Wide{ordinal});
  if (grain == Grain::none && type.kind == Kind::timestamp) return Value(ordinal * power_of_ten(9 - type.scale));
  return Value(start_of(grain == Grain::none ? Grain::day : grain, ordinal, type.zone));
}

Value decode_bucket(const Type& type, Integer bucket) {
  const auto size = static_cast<Integer>(keyed::magnitude_of(bucket));
  const int sign = bucket < 0 ? -1 : 1;
  if (size >= keyed::infinity_bucket) return Value(size > keyed::infinity_bucket ? NAN : sign * HUGE_VAL);
  if (size == 0) return type.kind == Kind::real ? Value(0.0) : Value(Wide{0});
  // This counts halves of the bucket's width. One that is a single integer or subnormal wide has no middle.
  const auto exponent = static_cast<int>(size >> keyed::bucket_bits) - keyed::bucket_bias - keyed::bucket_bits - 1;
  const bool has_middle = exponent >= (type.kind == Kind::real ? -1074 : 0);
  const Integer halves = 2 * (size % (1 << keyed::bucket_bits) + (1 << keyed::bucket_bits)) + (has_middle ? 1 : 0);
  if (type.kind == Kind::real) return Value(sign * std::ldexp(static_cast<double>(halves), exponent));
  return Value(sign * (has_middle ? Wide{halves} << exponent : Wide{halves} >> std::min(-exponent, 64)));
}

std::string name_of(const Type& type) {
  constexpr std::array names{"null", "boolean", "integer", "unsigned", "decimal", "float", "text", "date", "timestamp"};
  if (type.kind == Kind::decimal) return message("decimal(", type.scale, ")");
  if (type.kind == Kind::timestamp)
    return message("timestamp(", type.scale, ")", type.is_utc ? message(" ", name_of(type.zone)) : "");
  return type.is_single ? "float32" : names.at(static_cast<int>(type.kind));
}

std::string to_text(const Type& type, const Value& value) {
  if (value.is_null) return "NULL";
  if (type.kind == Kind::text) return std::string(value.text);
  if (type.kind == Kind::boolean) return value.exact != 0 ? "true" : "false";
  if (type.is_time()) return time_text(value.exact, type.kind == Kind::timestamp, type.zone);
  if (type.kind != Kind::real) return decimal_text(value.exact, type.scale);
  std::array<char, 32> digits{};
  const auto shortest = [&](auto real) { return std::to_chars(digits.begin(), digits.end(), real).ptr; };
  return {digits.data(), type.is_single ? shortest(static_cast<float>(value.real)) : shortest(value.real)};
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  return lower;
}

std::string suggestion(std::string_view wrong, std::span<const std::string> names) {
  constexpr std::size_t longest = 200;
  std::size_t least = wrong.size() <= longest ? 1 + (wrong.size() + 2) / 3 : 0;
  least = std::min(least, wrong.size());
  std::string best;
  for (const std::string& name : names) {
    const std::size_t distance = least > 0 ? edit_distance(lower_case(wrong), lower_case(name)) : 0;
    if (distance >= least) continue;
    least = distance;
    best = message(" Did you mean '", name, "'?");
  }
  return best;
}

std::string listing(std::span<const std::string> names) {
  constexpr std::size_t most = 20;
  std::string text;
  for (const std::string& name : names.first(std::min(names.size(), most))) {
    text += message(text.empty() ? "'" : ", '", name, "'");
  }
  return names.size() > most ? message(text, " and ", names.size() - most, " more") : text;
}

}  // namespace orefold::cube
