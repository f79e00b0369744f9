#pragma once

// This is the Gregorian calendar, for the years 1 to 9999. Instants count nanoseconds since 1970. Without a zone, the
// calendar is that of UTC.

#include "cube/types.hpp"

namespace orefold::cube {

inline constexpr Integer nanoseconds_per_second = 1'000'000'000;
inline constexpr Integer seconds_per_day = 86'400;
inline constexpr Integer first_second = -62'135'596'800;
inline constexpr Integer last_second = 253'402'300'799;

template <class T>
T floor_divide(T value, T unit) {
  return value / unit - (value % unit < 0 ? 1 : 0);
}

std::optional<Grain> grain_named(std::string_view name);
std::string_view name_of(Grain grain);

/// Messages list the grains in these words.
inline constexpr std::string_view grain_names = "second, minute, hour, day, week, month, quarter and year";

/// Returns whether every period of `fine` lies within one of `coarse`.
bool nests_in(Grain fine, Grain coarse);

/// Holds the number of a period, and a range of seconds that lie in it. A long period may have others too.
struct Period {
  Integer number;
  Integer first;
  Integer end;
};

/// Returns the period that holds a second. Weeks start on Monday. An hour or a minute ends where a zone's offset
/// changes, so an hour that the clocks repeat is two periods.
Period period_at(Grain grain, Integer second, const TimeZone* zone = nullptr);
Wide start_of(Grain grain, Integer period, const TimeZone* zone = nullptr);
Wide truncate(Grain grain, Wide instant, const TimeZone* zone = nullptr);

/// Returns the time that the zone's clocks show at an instant.
Wide wall_time(Wide instant, const TimeZone* zone);

/// Returns the instant at which the zone's clocks show a time. If they show it twice, that is the later one, as in
/// DuckDB, unless it starts a day.
Wide instant_at(Wide wall, const TimeZone* zone);

enum class TimePart : std::uint8_t { year, quarter, month, week, day, dayofweek, dayofyear, hour, minute, second };

std::optional<TimePart> time_part_named(std::string_view name);

/// Messages list the parts in these words.
inline constexpr std::string_view time_part_names =
    "year, quarter, month, week, day, dayofweek, dayofyear, hour, minute and second";

/// Returns the coarsest grain that determines a part.
Grain grain_of(TimePart part);

/// Extracts a part of a wall-clock time. Sunday is day 0 of the week, and weeks are numbered as in ISO 8601.
Integer part_of(TimePart part, Wide instant);

struct ParsedTime {
  Wide instant;                   ///< The offset has been applied to it.
  std::optional<Integer> offset;  ///< It counts seconds east of UTC.
};

/// Parses ISO 8601: a date, then perhaps a time with a fraction and an offset.
std::optional<ParsedTime> parse_time(std::string_view text);

/// Writes a time in ISO 8601, with its offset if it has a zone.
std::string time_text(Wide instant, bool with_time, const TimeZone* zone = nullptr);

/// Writes an offset such as "+05:30".
std::string offset_text(Integer seconds);

}  // namespace orefold::cube
