#include "cube/column_reader.hpp"

#include <charconv>
#include <cmath>
#include <cstring>
#include <numeric>

#include "core/message.hpp"
#include "cube/calendar.hpp"
#include "data/arrow_values.hpp"
#include "kernels/keyed/vectors.hpp"
#include "orefold/error.hpp"

namespace orefold::cube {
namespace {

/// Returns the ordinal of the nearest real, if that real or its shortest decimal form equals the value.
std::optional<Integer> real_like(const Type& to, const Type& from, const Value& value) {
  const double real = from.kind == Kind::real ? value.real : to_real(value.exact, from.scale);
  if (from.kind != Kind::real) {
    constexpr int safe_digits = 15;
    Wide digits = value.exact;
    while (digits != 0 && digits % 10 == 0) digits /= 10;
    const bool is_short = std::max(digits, -digits) < power_of_ten(safe_digits);
    if (!is_short && (from.scale > 0 || static_cast<Wide>(real) != value.exact)) return std::nullopt;
  }
  const double kept = to.is_single ? static_cast<float>(real) : real;
  if (kept == real || std::isnan(real)) return keyed::ordinal_of(kept);
  const std::string written = to_text(to, Value(kept));
  double read = 0;
  std::from_chars(written.data(), written.data() + written.size(), read);
  return read == real ? std::optional(keyed::ordinal_of(kept)) : std::nullopt;
}

template <class Offset>
[[gnu::flatten]] void intern_rows(const ArrowArray& array, Index first, std::span<Integer> out,
                                  const std::uint8_t* valid, Interner& texts) {
  for (Index row = 0; row < std::ssize(out); ++row) {
    if (valid[row] != 0) out[row] = texts.number_of(offset_text_at<Offset>(array, first + row));
  }
}

}  // namespace

bool ColumnReader::can_convert() const {
  const Type& from = format_.type;
  const Type& to = column_.type;
  if (from.is_time() && to.is_time()) return from.kind == Kind::date || from.is_utc == to.is_utc;
  return from.kind == to.kind || (from.is_number() && to.is_number());
}

bool ColumnReader::needs_conversion() const {
  const Type& from = format_.type;
  const bool only_widens = from.is_single && column_.type.kind == Kind::real;
  return from.is_time() || (from != column_.type && !only_widens);
}

bool ColumnReader::is_plain() const {
  return format_.arrow.layout == ArrowLayout::numbers && !format_.arrow.index && !needs_conversion();
}

void ColumnReader::read(const InputBatch& batch, const ColumnChunk& chunk, Index first, std::span<Integer> out,
                        std::uint8_t* valid, Interner* texts) const {
  const Index count = std::ssize(out);
  const Index first_row = batch.first_row + first;
  std::fill_n(valid, count, format_.arrow.layout != ArrowLayout::none);
  if (format_.arrow.layout == ArrowLayout::none) return;
  for (Index row = 0; chunk.may_have_nulls() && row < count; ++row) {
    valid[row] = bit_at(validity_of(*chunk.array), chunk.offset + first + row);
  }
  if (format_.arrow.index || format_.arrow.layout == ArrowLayout::numbers) {
    keyed::serial_vectors().load({chunk.numbers.from(first)}, count, out.data());
    if (format_.arrow.index) look_up(*chunk.array->dictionary, first_row, out, valid, texts);
  } else if (format_.arrow.layout == ArrowLayout::text && texts != nullptr) {
    intern_rows<std::int32_t>(*chunk.array, chunk.offset + first, out, valid, *texts);
  } else if (format_.arrow.layout == ArrowLayout::long_text && texts != nullptr) {
    intern_rows<std::int64_t>(*chunk.array, chunk.offset + first, out, valid, *texts);
  } else {
    for (Index row = 0; row < count; ++row) {
      if (valid[row] != 0) out[row] = stored_at(*chunk.array, chunk.offset + first + row, first_row + row, texts);
    }
  }
  if (needs_conversion()) convert(first_row, out, valid);
}

void ColumnReader::convert(Index first_row, std::span<Integer> out, const std::uint8_t* valid) const {
  // A column of nothing but NULLs fits any type, since pandas makes its type up.
  if (!can_convert() && std::count(valid, valid + out.size(), 1) > 0) {
    throw TypeMismatch(message("Column '", column_.name, "' has the type ", name_of(format_.type),
                               ", but in the cube it is ", name_of(column_.type), ". Cast it."),
                       column_.name, format_.type);
  }
  if (!convert_days(out, valid)) convert_each(first_row, out, valid);
}

/// Many dates in any order lie on few days, so each day of their range is converted once. Returns whether that served.
bool ColumnReader::convert_days(std::span<Integer> out, const std::uint8_t* valid) const {
  if (format_.type != Type{Kind::date}) return false;
  keyed::IntegerRange days;
  for (Index row = 0; row < std::ssize(out); ++row) {
    if (valid[row] != 0) days.include({out[row], out[row]});
  }
  if (days.least > days.most || days.spread() > out.size() / 4) return false;
  std::vector<Integer> table(days.spread() + 1);
  std::iota(table.begin(), table.end(), days.least);
  try {
    convert_each(0, table, std::vector<std::uint8_t>(table.size(), 1).data());
  } catch (const TypeMismatch&) {
    return false;  // The message must name a row.
  }
  for (Index row = 0; row < std::ssize(out); ++row) out[row] = table[valid[row] != 0 ? out[row] - days.least : 0];
  return true;
}

void ColumnReader::convert_each(Index first_row, std::span<Integer> out, const std::uint8_t* valid) const {
  const bool is_time = format_.type.is_time();
  if (is_time && column_.grain != Grain::none) return convert_to_periods(first_row, out, valid);
  for (Index row = 0; row < std::ssize(out); ++row) {
    if (valid[row] == 0) continue;
    const std::optional<Integer> converted = is_time ? convert_time(out[row]) : convert_number(out[row]);
    if (!converted && is_time) reject_time(first_row + row);
    if (!converted) {
      const std::string value = to_text(format_.type, decode(format_.type, Grain::none, out[row]));
      reject(first_row + row, message(value, ", which its type in the cube, ", name_of(column_.type), ", cannot hold"));
    }
    out[row] = *converted;
  }
}

Integer ColumnReader::stored_at(const ArrowArray& array, Index position, Index row, Interner* texts) const {
  switch (format_.arrow.layout) {
    case ArrowLayout::bits: return bit_at(array.buffers[1], position);
    case ArrowLayout::text:
    case ArrowLayout::long_text:
    case ArrowLayout::text_view:
      return texts != nullptr ? texts->number_of(text_at(array, format_.arrow.layout, position)) : 0;
    case ArrowLayout::wide_decimal: break;
    default: return numbers_at(array.buffers[1], format_.arrow.scalar, 0)[position];
  }
  const auto word = [&](int number) {
    return value_at<Integer>(array.buffers[1], position * format_.arrow.words + number);
  };
  for (int number = 1; number < format_.arrow.words; ++number) {
    if (word(number) != word(0) >> 63) reject(row, "a decimal of more than 18 digits, which is the limit");
  }
  return word(0);
}

void ColumnReader::look_up(const ArrowArray& dictionary, Index first_row, std::span<Integer> inout, std::uint8_t* valid,
                           Interner* texts) const {
  const std::uint8_t* validity = validity_of(dictionary);
  const Word flipped = format_.arrow.index == Scalar::uint64 ? keyed::sign_bit : 0;
  constexpr Integer unknown = INT64_MIN;  // An entry that has this value is only looked up each time.
  std::vector<Integer> known(std::min<Index>(dictionary.length, 4 * std::ssize(inout)), unknown);
  const std::span<Integer> values(known);
  for (Index row = 0; row < std::ssize(inout); ++row) {
    const Word entry = inout[row] ^ flipped;
    if (entry < values.size() && values[entry] != unknown) [[likely]] {
      inout[row] = values[entry];
      continue;
    }
    if (valid[row] == 0) continue;
    if (entry >= static_cast<Word>(dictionary.length)) reject(first_row + row, "an index outside its dictionary");
    const Index position = dictionary.offset + static_cast<Index>(entry);
    valid[row] = is_valid_at(validity, position);
    if (valid[row] == 0) continue;
    inout[row] = stored_at(dictionary, position, first_row + row, texts);
    if (entry < values.size()) values[entry] = inout[row];
  }
}

/// A float column takes a value that it holds exactly or prints as it was written. Other columns take only exact
/// values.
std::optional<Integer> ColumnReader::convert_number(Integer ordinal) const {
  const Type& from = format_.type;
  const Type& to = column_.type;
  const Value value = decode(from, Grain::none, ordinal);
  if (to.kind == Kind::real) return real_like(to, from, value);
  Wide exact = 0;
  if (from.kind == Kind::real) {
    const double scaled = std::round(value.real * static_cast<double>(power_of_ten(to.scale)));
    if (!(std::abs(scaled) < 0x1p64) || to_real(static_cast<Wide>(scaled), to.scale) != value.real) return std::nullopt;
    exact = static_cast<Wide>(scaled);
  } else if (to.scale >= from.scale) {
    if (__builtin_mul_overflow(value.exact, power_of_ten(to.scale - from.scale), &exact)) return std::nullopt;
  } else {
    if (value.exact % power_of_ten(from.scale - to.scale) != 0) return std::nullopt;
    exact = value.exact / power_of_ten(from.scale - to.scale);
  }
  if (to.kind == Kind::unsigned_integer) exact -= Wide{1} << 63;
  return exact >= INT64_MIN && exact <= INT64_MAX ? std::optional(static_cast<Integer>(exact)) : std::nullopt;
}

/// A date means its midnight in the column's zone.
Integer ColumnReader::start_of_date(Integer second) const {
  return static_cast<Integer>(instant_at(Wide{second} * nanoseconds_per_second, column_.type.zone) /
                              nanoseconds_per_second);
}

/// Rows mostly come in the order of time, so a period is looked up only when a row leaves the last one.
void ColumnReader::convert_to_periods(Index first_row, std::span<Integer> out, const std::uint8_t* valid) const {
  const bool is_date = format_.type.kind == Kind::date;
  const Integer tick = is_date && format_.type.scale == 0 ? seconds_per_day : 1;
  const auto per_second = static_cast<Integer>(power_of_ten(format_.type.scale));
  Integer number = 0;
  Word first_tick = 0;
  Word ticks = 0;
  for (Index row = 0; row < std::ssize(out); ++row) {
    if (static_cast<Word>(out[row]) - first_tick >= ticks && valid[row] != 0) {
      const Integer second = floor_divide(out[row] * tick, per_second);
      if (second < first_second || second > last_second) reject_time(first_row + row);
      const Period period = period_at(column_.grain, is_date ? start_of_date(second) : second, column_.type.zone);
      const auto clamped = [&](Integer end) { return std::clamp<Wide>(Wide{end} * per_second, INT64_MIN, INT64_MAX); };
      number = period.number;
      first_tick = static_cast<Word>(is_date ? out[row] : clamped(period.first));
      ticks = is_date ? 1 : static_cast<Word>(clamped(std::min(period.end, last_second + 1))) - first_tick;
    }
    out[row] = number;
  }
}

void ColumnReader::reject_time(Index row) const {
  reject(row, "a time outside the years 1 to 9999, or finer than the type " + name_of(column_.type));
}

std::optional<Integer> ColumnReader::convert_time(Integer ticks) const {
  const Type& from = format_.type;
  const Type& to = column_.type;
  const auto per_second = static_cast<Integer>(power_of_ten(from.scale));
  if (from.kind == Kind::date && from.scale == 0) ticks *= seconds_per_day;
  const Integer second = floor_divide(ticks, per_second);
  if (second < first_second || second > last_second) return std::nullopt;
  if (from.kind == Kind::date && to.zone != nullptr) ticks = start_of_date(second) * per_second;
  if (to.kind == Kind::timestamp && to.scale >= from.scale) {
    Integer finer = 0;
    return __builtin_mul_overflow(ticks, power_of_ten(to.scale - from.scale), &finer) ? std::nullopt
                                                                                      : std::optional(finer);
  }
  const auto unit =
      to.kind == Kind::date ? seconds_per_day * per_second : static_cast<Integer>(power_of_ten(from.scale - to.scale));
  return ticks % unit == 0 ? std::optional(ticks / unit) : std::nullopt;
}

void ColumnReader::reject(Index row, const std::string& complaint) const {
  throw TypeMismatch(message("Row ", row, " (from 0) of column '", column_.name, "' has ", complaint, "."),
                     column_.name, format_.type);
}

}  // namespace orefold::cube
