#include "data/arrow_format.hpp"

#include <array>
#include <charconv>
#include <string_view>

namespace orefold {
namespace {

/// Decodes "d:precision,scale", which ",bits" may follow.
ArrowFormat decimal_format(std::string_view text) {
  std::array<int, 3> numbers{0, 0, 128};
  const char* const end = text.data() + text.size();
  const char* next = text.data() + 1;
  for (int& number : numbers) next = next < end ? std::from_chars(next + 1, end, number).ptr : end;
  const auto [precision, scale, bits] = numbers;
  if (bits > 64) return {ArrowType::decimal, ArrowLayout::wide_decimal, Scalar::int64, scale, bits / 64};
  return {ArrowType::decimal, ArrowLayout::numbers, bits == 32 ? Scalar::int32 : Scalar::int64, scale};
}

/// Decodes "ts", a letter for the unit and a colon, which a time zone may follow.
ArrowFormat timestamp_format(std::string_view text) {
  const std::size_t unit = text.size() >= 4 ? std::string_view("smun").find(text[2]) : std::string_view::npos;
  if (unit == std::string_view::npos) return {};
  return {.type = ArrowType::timestamp,
          .layout = ArrowLayout::numbers,
          .scale = 3 * static_cast<int>(unit),
          .has_time_zone = text.size() > 4};
}

ArrowFormat plain_format(std::string_view text) {
  constexpr std::string_view letters = "efgcsilCSIL";  // They are in the order of Scalar.
  const std::size_t number = text.size() == 1 ? letters.find(text) : std::string_view::npos;
  if (number != std::string_view::npos) return ArrowFormat::of(static_cast<Scalar>(number));
  if (text == "n") return {ArrowType::null};
  if (text == "b") return {ArrowType::boolean, ArrowLayout::bits};
  if (text == "u") return {ArrowType::text, ArrowLayout::text};
  if (text == "U") return {ArrowType::text, ArrowLayout::long_text};
  if (text == "vu") return {ArrowType::text, ArrowLayout::text_view};
  if (text == "tdD") return {ArrowType::date, ArrowLayout::numbers, Scalar::int32};
  if (text == "tdm") return {ArrowType::date, ArrowLayout::numbers, Scalar::int64, 3};
  if (text == "+l") return {ArrowType::list, ArrowLayout::list, Scalar::int32};
  if (text == "+L") return {ArrowType::list, ArrowLayout::list, Scalar::int64};
  if (text == "+s") return {ArrowType::record};
  if (text.starts_with("d:")) return decimal_format(text);
  if (text.starts_with("ts")) return timestamp_format(text);
  return {};
}

}  // namespace

ArrowFormat decode_format(const ArrowSchema& schema) {
  const ArrowFormat own = plain_format(schema.format);
  if (schema.dictionary == nullptr) return own;
  if (own.type != ArrowType::integer || schema.dictionary->dictionary != nullptr) return {};
  ArrowFormat values = plain_format(schema.dictionary->format);
  values.index = own.scalar;
  return values;
}

}  // namespace orefold
