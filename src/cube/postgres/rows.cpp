#include "cube/postgres/rows.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <limits>

#include "core/message.hpp"
#include "cube/calendar.hpp"
#include "data/arrow_values.hpp"
#include "orefold/error.hpp"

namespace orefold::cube::postgres {
namespace {

constexpr Integer days_before_2000 = 10'957;  // PostgreSQL counts from that year, and Arrow from 1970.
constexpr Integer microseconds_per_second = 1'000'000;

/// Appends values to a message, in the network's byte order.
class MessageWriter {
 public:
  template <class T>
  void number(T value) {
    auto bytes = std::bit_cast<std::array<char, sizeof(T)>>(value);
    if constexpr (std::endian::native == std::endian::little) std::ranges::reverse(bytes);
    text_.append(bytes.data(), bytes.size());
  }

  void text(std::string_view letters) { text_ += letters; }

  template <class... Arguments>
  void digits(Arguments... arguments) {
    std::array<char, 48> letters{};
    text_.append(letters.data(), std::to_chars(letters.begin(), letters.end(), arguments...).ptr);
  }

  /// Calls `write`, and puts before its bytes their number plus `added`.
  template <class Write>
  void with_length(std::size_t added, const Write& write) {
    const std::size_t start = text_.size();
    number<std::int32_t>(0);
    write();
    const std::size_t length = text_.size() - start - 4 + added;
    for (std::size_t byte = 0; byte < 4; ++byte) text_[start + byte] = static_cast<char>(length >> (24 - (8 * byte)));
  }

  std::string take() { return std::move(text_); }

 private:
  std::string text_;
};

/// PostgreSQL writes the shortest digits, with an exponent only for very large and very small values.
template <class Real>
void write_real_text(MessageWriter& out, Real value) {
  if (std::isnan(value)) return out.text("NaN");
  if (std::isinf(value)) return out.text(value < 0 ? "-Infinity" : "Infinity");
  const Real size = std::abs(value);
  const bool is_plain = size == 0 || (size >= Real(1e-4) && size < Real(sizeof(Real) == 4 ? 1e6 : 1e15));
  out.digits(value, is_plain ? std::chars_format::fixed : std::chars_format::scientific);
}

/// A binary numeric has digits of base 10,000, and the power of that base at which the first stands.
void write_numeric(MessageWriter& out, Wide unscaled, int scale) {
  const std::string text = to_text({Kind::decimal, 0}, Value(unscaled < 0 ? -unscaled : unscaled));
  const int padding = (4 - (scale % 4)) % 4;
  std::string decimal = text + std::string(padding, '0');
  decimal.insert(0, (4 - (decimal.size() % 4)) % 4, '0');
  std::vector<std::int16_t> groups(decimal.size() / 4);
  for (std::size_t group = 0; group < groups.size(); ++group)
    std::from_chars(&decimal[4 * group], &decimal[4 * group] + 4, groups[group]);
  const auto weight = static_cast<int>(groups.size()) - ((scale + padding) / 4) - 1;
  while (!groups.empty() && groups.back() == 0) groups.pop_back();
  for (const int field :
       {static_cast<int>(groups.size()), groups.empty() ? 0 : weight, unscaled < 0 ? 0x4000 : 0, scale})
    out.number(static_cast<std::int16_t>(field));
  for (const std::int16_t group : groups) out.number(group);
}

/// Writes the values of one column.
class ColumnWriter {
 public:
  ColumnWriter(const ArrowSchema& schema, const ArrowArray& array, ColumnFormat wanted, const TimeZone* zone)
      : array_(&array), format_(decode_format(schema)), wanted_(wanted), zone_(zone) {
    if (format_.type == ArrowType::list) elements_.emplace_back(*schema.children[0], *array.children[0], wanted, zone);
  }

  bool is_null(Index row) const { return !is_valid_at(validity_of(*array_), array_->offset + row); }

  void write_with_length(MessageWriter& out, Index row) const {
    if (is_null(row)) return out.number<std::int32_t>(-1);
    out.with_length(0, [&] { write(out, array_->offset + row); });
  }

 private:
  template <class T>
  T at(Index position) const {
    return value_at<T>(array_->buffers[1], position);
  }

  void write(MessageWriter& out, Index position) const {
    switch (format_.type) {
      case ArrowType::boolean: {
        const bool value = bit_at(array_->buffers[1], position);
        return wanted_.is_binary ? out.number(value) : out.text(value ? "t" : "f");
      }
      case ArrowType::integer:
        if (format_.scalar == Scalar::int16) return write_number(out, at<std::int16_t>(position));
        if (format_.scalar == Scalar::int32) return write_number(out, at<std::int32_t>(position));
        if (format_.scalar == Scalar::uint32) return write_number(out, at<std::uint32_t>(position));
        return write_number(out, at<std::int64_t>(position));
      case ArrowType::real:
        if (format_.scalar == Scalar::float32) return write_number(out, at<float>(position));
        return write_number(out, at<double>(position));
      case ArrowType::decimal:
        if (wanted_.is_binary) return write_numeric(out, at<Wide>(position), format_.scale);
        return out.text(to_text({Kind::decimal, format_.scale}, Value(at<Wide>(position))));
      case ArrowType::text: return out.text(text_at(*array_, format_.layout, position));
      case ArrowType::date: return write_time(out, at<std::int32_t>(position), 1);
      case ArrowType::timestamp:
        return write_time(out, at<std::int64_t>(position), seconds_per_day * microseconds_per_second);
      case ArrowType::list:
        return write_array(out, list_start_at(*array_, format_, position),
                           list_start_at(*array_, format_, position + 1));
      default: throw InputError("PostgreSQL has no type for a column of this result.");
    }
  }

  template <class T>
  void write_number(MessageWriter& out, T value) const {
    if (wanted_.is_binary) return out.number(value);
    if constexpr (std::is_integral_v<T>) {
      out.digits(value);
    } else {
      write_real_text(out, value);
    }
  }

  /// DuckDB marks infinite times by the largest number and its negative.
  template <class T>
  void write_time(MessageWriter& out, T ticks, Integer ticks_per_day) const {
    using Limits = std::numeric_limits<T>;
    if (ticks == Limits::max() || ticks <= -Limits::max()) {
      if (wanted_.is_binary) return out.number(ticks > 0 ? Limits::max() : Limits::min());
      return out.text(ticks > 0 ? "infinity" : "-infinity");
    }
    const Wide instant = Wide{ticks} * (seconds_per_day * nanoseconds_per_second / ticks_per_day);
    const Wide second = floor_divide<Wide>(instant, nanoseconds_per_second);
    if (second < first_second || second > last_second)
      throw InputError("A time in the result is beyond the years 1 to 9999. Cast it to text.");
    if (wanted_.is_binary) return out.number(static_cast<T>(ticks - (days_before_2000 * ticks_per_day)));
    const Integer offset =
        format_.has_time_zone && zone_ != nullptr ? zone_->span_at(static_cast<Index>(second)).offset : 0;
    out.text(time_text(instant + (Wide{offset} * nanoseconds_per_second), ticks_per_day > 1));
    if (format_.has_time_zone) out.text(offset_text(offset).substr(0, offset % 3600 == 0 ? 3 : std::string::npos));
  }

  void write_array(MessageWriter& out, Index first, Index end) const {
    const ColumnWriter& elements = elements_.front();
    if (!wanted_.is_binary) {
      out.text("{");
      for (Index element = first; element < end; ++element) {
        out.text(element > first ? "," : "");
        out.text(elements.as_element(element));
      }
      return out.text("}");
    }
    bool has_null = false;
    for (Index element = first; element < end; ++element) has_null = has_null || elements.is_null(element);
    for (const std::uint32_t field : {end > first ? 1U : 0U, has_null ? 1U : 0U, wanted_.element_type})
      out.number(field);
    if (end == first) return;
    for (const Index field : {end - first, Index{1}}) out.number(static_cast<std::int32_t>(field));
    for (Index element = first; element < end; ++element) elements.write_with_length(out, element);
  }

  /// Returns a value's text within an array, which has quotes if it could be mistaken.
  std::string as_element(Index row) const {
    if (is_null(row)) return "NULL";
    MessageWriter own;
    write(own, array_->offset + row);
    std::string text = own.take();
    if (!text.empty() && text.find_first_of("{},\"\\ \t\n\r\v\f") == std::string::npos && lower_case(text) != "null")
      return text;
    std::string quoted = "\"";
    for (const char letter : text) quoted.append(letter == '"' || letter == '\\' ? 1 : 0, '\\') += letter;
    return quoted + '"';
  }

  const ArrowArray* array_;
  ArrowFormat format_;
  ColumnFormat wanted_;
  const TimeZone* zone_;
  std::vector<ColumnWriter> elements_;  // A list has one.
};

}  // namespace

std::string encode_rows(const ArrowSchema& schema, const ArrowArray& batch, std::span<const ColumnFormat> formats,
                        const TimeZone* zone, char tag) {
  if (std::ssize(formats) != batch.n_children) throw InputError("Each column needs one format.");
  std::vector<ColumnWriter> columns;
  columns.reserve(formats.size());
  for (std::size_t column = 0; column < formats.size(); ++column)
    columns.emplace_back(*schema.children[column], *batch.children[column], formats[column], zone);
  MessageWriter out;
  for (Index row = batch.offset; row < batch.offset + batch.length; ++row) {
    out.number(tag);
    out.with_length(4, [&] {
      out.number(static_cast<std::int16_t>(columns.size()));
      for (const ColumnWriter& column : columns) column.write_with_length(out, row);
    });
  }
  return out.take();
}

}  // namespace orefold::cube::postgres
