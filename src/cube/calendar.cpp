#include "cube/calendar.hpp"

#include <algorithm>
#include <array>
#include <chrono>

#include "core/message.hpp"

namespace orefold::cube {
namespace {

namespace chrono = std::chrono;

constexpr std::array<std::string_view, 9> grains{"",     "second", "minute",  "hour", "day",
                                                 "week", "month",  "quarter", "year"};
constexpr std::array<std::string_view, 10> parts{"year",      "quarter",   "month", "week",   "day",
                                                 "dayofweek", "dayofyear", "hour",  "minute", "second"};

/// The length of each grain is in seconds up to a week, and in months above.
constexpr std::array<Integer, 9> lengths{1, 1, 60, 3600, seconds_per_day, 7 * seconds_per_day, 1, 3, 12};

constexpr Integer seconds_per_minute = 60;

/// 1970 began on a Thursday.
constexpr Integer seconds_since_monday = 3 * seconds_per_day;

template <class Enum, class Names>
std::optional<Enum> named(const Names& names, std::string_view name) {
  const auto found = std::ranges::find(names, lower_case(name));
  if (name.empty() || found == names.end()) return std::nullopt;
  return static_cast<Enum>(found - names.begin());
}

Integer second_of(Wide instant) {
  const Wide second = floor_divide<Wide>(instant, nanoseconds_per_second);
  return static_cast<Integer>(
      std::clamp<Wide>(second, first_second - 2 * seconds_per_day, last_second + seconds_per_day));
}

chrono::year_month_day date_of(Integer day) {
  return chrono::sys_days(chrono::days(day));
}

Integer day_of(const chrono::year_month_day& date) {
  return chrono::sys_days(date).time_since_epoch().count();
}

Integer day_of_year(Integer day) {
  return 1 + day - day_of(date_of(day).year() / 1 / 1);
}

/// Returns the number of the week, month, quarter or year that holds a day.
Integer period_of_day(Grain grain, Integer day) {
  const Integer length = lengths[static_cast<int>(grain)];
  if (grain == Grain::week) return floor_divide(day * seconds_per_day + seconds_since_monday, length);
  const chrono::year_month_day date = date_of(day);
  return (12 * Integer{static_cast<int>(date.year())} + static_cast<unsigned>(date.month()) - 1) / length;
}

/// A zone's clocks repeat and skip hours, so an hour or a minute is numbered by the minute of UTC in which it starts.
bool is_numbered_by_start(Grain grain, const TimeZone* zone) {
  return zone != nullptr && (grain == Grain::minute || grain == Grain::hour);
}

/// Parses one date or timestamp in ISO 8601.
class TimeReader {
 public:
  explicit TimeReader(std::string_view text) : rest_(text) {}

  std::optional<ParsedTime> read() {
    const int year = number(4, 9999);
    const int month = skip("-") ? number(2, 12) : 0;
    const chrono::year_month_day date = chrono::year(year) / month / (skip("-") ? number(2, 31) : 0);
    if (!is_valid_ || year == 0 || !date.ok()) return std::nullopt;
    Wide instant = Wide{day_of(date)} * seconds_per_day * nanoseconds_per_second;
    if (skip(" T")) instant += time_of_day();
    return is_valid_ && rest_.empty() ? std::optional(ParsedTime{instant, offset_}) : std::nullopt;
  }

 private:
  bool skip(std::string_view any) {
    if (rest_.empty() || any.find(rest_.front()) == std::string_view::npos) return false;
    rest_.remove_prefix(1);
    return true;
  }

  bool at_digit() const { return !rest_.empty() && rest_.front() >= '0' && rest_.front() <= '9'; }

  int number(int most_digits, int most) {
    int value = 0;
    is_valid_ = is_valid_ && at_digit();
    for (; most_digits > 0 && at_digit(); --most_digits, rest_.remove_prefix(1))
      value = 10 * value + rest_.front() - '0';
    is_valid_ = is_valid_ && value <= most;
    return value;
  }

  Integer hours_and_minutes() {
    const Integer hours = number(2, 23);
    return 3600 * hours + (skip(":") || at_digit() ? 60 * number(2, 59) : 0);
  }

  Integer time_of_day() {
    Integer seconds = hours_and_minutes();
    if (skip(":")) seconds += number(2, 59);
    Integer fraction = 0;
    if (skip(".")) {
      for (Integer unit = nanoseconds_per_second / 10; unit > 0 && at_digit(); unit /= 10)
        fraction += unit * number(1, 9);
    }
    if (skip("+")) {
      offset_ = hours_and_minutes();
    } else if (skip("-")) {
      offset_ = -hours_and_minutes();
    } else if (skip("Z")) {
      offset_ = 0;
    }
    return (seconds - offset_.value_or(0)) * nanoseconds_per_second + fraction;
  }

  std::string_view rest_;
  std::optional<Integer> offset_;
  bool is_valid_ = true;
};

}  // namespace

std::optional<Grain> grain_named(std::string_view name) {
  return named<Grain>(grains, name);
}

std::string_view name_of(Grain grain) {
  return grains.at(static_cast<int>(grain));
}

bool nests_in(Grain fine, Grain coarse) {
  return fine == Grain::week ? coarse == Grain::week : fine <= coarse;
}

Period period_at(Grain grain, Integer second, const TimeZone* zone) {
  const Integer unit = lengths[static_cast<int>(std::min(grain, Grain::day))];
  const auto span = zone != nullptr ? zone->span_at(second) : TimeZone::Span{INT64_MIN, INT64_MAX, 0};
  const Integer units = floor_divide(second + span.offset, unit);
  const Integer start = units * unit - span.offset;
  const Integer first = std::max(start, span.first);
  const Integer end = std::min(start + unit, span.end);
  if (grain > Grain::day) return {period_of_day(grain, units), first, end};
  if (is_numbered_by_start(grain, zone)) return {floor_divide(first, seconds_per_minute), first, end};
  return {grain <= Grain::second ? second : units, first, end};
}

Wide start_of(Grain grain, Integer period, const TimeZone* zone) {
  if (is_numbered_by_start(grain, zone)) {
    return Wide{period_at(grain, second_of((Wide{period} + 1) * seconds_per_minute * nanoseconds_per_second - 1), zone)
                    .first} *
           nanoseconds_per_second;
  }
  const Integer length = lengths[static_cast<int>(grain)];
  if (grain <= Grain::week) {
    const Wide second = Wide{period} * length - (grain == Grain::week ? seconds_since_monday : 0);
    return instant_at(second * nanoseconds_per_second, grain >= Grain::day ? zone : nullptr);
  }
  const auto month = static_cast<int>(std::clamp<Wide>(Wide{period} * length, 0, 12 * 10'001));
  const Wide day = day_of(chrono::year(month / 12) / (month % 12 + 1) / 1);
  return instant_at(day * seconds_per_day * nanoseconds_per_second, zone);
}

Wide truncate(Grain grain, Wide instant, const TimeZone* zone) {
  return start_of(grain, period_at(grain, second_of(instant), zone).number, zone);
}

Wide wall_time(Wide instant, const TimeZone* zone) {
  return instant + (zone != nullptr ? zone->span_at(second_of(instant)).offset * nanoseconds_per_second : 0);
}

Wide instant_at(Wide wall, const TimeZone* zone) {
  if (zone == nullptr) return wall;
  const Integer second = second_of(wall);
  const bool starts_day = wall % (seconds_per_day * nanoseconds_per_second) == 0;
  const Integer found = zone->second_at(second, starts_day ? TimeZone::Repeated::earlier : TimeZone::Repeated::later);
  return wall + Wide{found - second} * nanoseconds_per_second;
}

std::optional<TimePart> time_part_named(std::string_view name) {
  return named<TimePart>(parts, name == "dow" ? "dayofweek" : name);
}

Grain grain_of(TimePart part) {
  return grain_named(parts.at(static_cast<int>(part))).value_or(Grain::day);
}

Integer part_of(TimePart part, Wide instant) {
  const Integer second = second_of(instant);
  const Integer day = floor_divide(second, seconds_per_day);
  const Integer second_of_day = second - day * seconds_per_day;
  const Integer thursday = 7 * period_of_day(Grain::week, day);
  switch (part) {
    case TimePart::year: return static_cast<int>(date_of(day).year());
    case TimePart::quarter: return (static_cast<unsigned>(date_of(day).month()) + 2) / 3;
    case TimePart::month: return static_cast<unsigned>(date_of(day).month());
    case TimePart::week: return (day_of_year(thursday) + 6) / 7;
    case TimePart::day: return static_cast<unsigned>(date_of(day).day());
    case TimePart::dayofweek: return (day - thursday + 4) % 7;
    case TimePart::dayofyear: return day_of_year(day);
    case TimePart::hour: return second_of_day / 3600;
    case TimePart::minute: return second_of_day / 60 % 60;
    case TimePart::second: break;
  }
  return second_of_day % 60;
}

std::optional<ParsedTime> parse_time(std::string_view text) {
  return TimeReader(text).read();
}

std::string offset_text(Integer seconds) {
  const std::string clock = time_text(Wide{std::abs(seconds)} * nanoseconds_per_second, true);
  return message(seconds < 0 ? "-" : "+", clock.substr(clock.find(' ') + 1, seconds % seconds_per_minute == 0 ? 5 : 8));
}

std::string time_text(Wide instant, bool with_time, const TimeZone* zone) {
  if (zone != nullptr) {
    return time_text(wall_time(instant, zone), true) + offset_text(zone->span_at(second_of(instant)).offset);
  }
  const Integer second = second_of(instant);
  const Integer day = floor_divide(second, seconds_per_day);
  const chrono::year_month_day date = date_of(day);
  std::string text;
  const auto append = [&](const char* before, Integer number, std::size_t width) {
    const std::string digits = std::to_string(number);
    text.append(before).append(width - std::min(width, digits.size()), '0').append(digits);
  };
  append("", static_cast<int>(date.year()), 4);
  append("-", static_cast<unsigned>(date.month()), 2);
  append("-", static_cast<unsigned>(date.day()), 2);
  if (!with_time) return text;
  const Integer clock = second - (day * seconds_per_day);
  append(" ", clock / 3600, 2);
  append(":", clock / seconds_per_minute % 60, 2);
  append(":", clock % seconds_per_minute, 2);
  const auto fraction = static_cast<Integer>(instant - truncate(Grain::second, instant));
  if (fraction == 0) return text;
  append(".", fraction, 9);
  return text.substr(0, text.find_last_not_of('0') + 1);
}

}  // namespace orefold::cube
