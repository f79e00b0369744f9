// The zones come from TZif files (RFC 8536), since not every supported C++ library has std::chrono::tzdb.

#include "cube/time_zone.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "core/message.hpp"
#include "cube/calendar.hpp"
#include "orefold/error.hpp"

namespace orefold::cube {
namespace {

constexpr Index most_zone_file_bytes = 1 << 20;

[[noreturn]] void refuse_zone_file() {
  throw InputError("The system's file for this time zone is damaged, or counts leap seconds.");
}

/// Reads the big-endian numbers of a TZif file.
struct TzifReader {
  std::string_view rest;

  std::string_view take(Index bytes) {
    if (bytes < 0 || bytes > std::ssize(rest)) refuse_zone_file();
    const std::string_view taken = rest.substr(0, bytes);
    rest.remove_prefix(bytes);
    return taken;
  }

  Index number(int bytes) {
    Word value = 0;
    for (const char byte : take(bytes)) value = value << 8 | static_cast<std::uint8_t>(byte);
    return static_cast<Index>(value << (64 - 8 * bytes)) >> (64 - 8 * bytes);
  }

  /// Returns the counts of UT flags, standard flags, leap seconds, transitions, types and letters.
  std::array<Index, 6> header() {
    take(20);
    return {number(4), number(4), number(4), number(4), number(4), number(4)};
  }
};

/// Reads a POSIX rule such as "CET-1CEST,M3.5.0,M10.5.0/3", which gives the transitions after those that a file lists.
struct PosixRuleReader {
  /// The clocks change on a weekday of a month's first to fifth week, where the fifth is the last.
  struct Change {
    unsigned month;
    unsigned week;
    unsigned weekday;
    Index time;

    Index wall_second_in(int year) const {
      namespace chrono = std::chrono;
      const chrono::year_month start = chrono::year(year) / chrono::month(month);
      const chrono::weekday day(weekday);
      const auto date = week == 5 ? chrono::sys_days(start / day[chrono::last]) : chrono::sys_days(start / day[week]);
      return date.time_since_epoch().count() * seconds_per_day + time;
    }
  };

  std::string_view rest;

  bool skip(std::string_view text) {
    if (!rest.starts_with(text)) return false;
    rest.remove_prefix(text.size());
    return true;
  }

  void skip_abbreviation() {
    const std::size_t end = skip("<") ? rest.find('>') + 1 : rest.find_first_of("+-,0123456789");
    rest.remove_prefix(std::min(end, rest.size()));
  }

  unsigned number() {
    unsigned value = 0;
    for (int digits = 0; digits < 3 && !rest.empty() && rest[0] >= '0' && rest[0] <= '9'; ++digits) {
      value = 10 * value + rest[0] - '0';
      rest.remove_prefix(1);
    }
    return value;
  }

  Index duration() {
    const Index sign = skip("-") ? -1 : 1;
    skip("+");
    Index seconds = Index{3600} * number();
    for (Index unit = 60; unit > 0 && skip(":"); unit /= 60) seconds += unit * number();
    return sign * seconds;
  }

  /// Returns nothing for a rule by day numbers, which the database uses only for daylight saving all year.
  std::optional<Change> change() {
    if (!skip(",M")) return std::nullopt;
    const Change found{number(), skip(".") ? number() : 0, skip(".") ? number() : 0, skip("/") ? duration() : 7200};
    if (found.month - 1 >= 12 || found.week - 1 >= 5 || found.weekday >= 7) refuse_zone_file();
    return found;
  }
};

/// Parses "+05:30", "+0530" or "+05".
std::optional<Index> fixed_offset(std::string_view name) {
  if (!name.starts_with('+') && !name.starts_with('-')) return std::nullopt;
  const std::optional<ParsedTime> time = parse_time(message("2000-01-01 00:00", name));
  return time ? time->offset : std::nullopt;
}

std::string canonical_name(std::string_view name) {
  const std::optional<Index> offset = fixed_offset(name);
  const std::string lower = lower_case(name);
  if (offset == 0 || lower == "utc" || lower == "etc/utc" || lower == "z") return "UTC";
  return offset ? offset_text(*offset) : std::string(name);
}

/// Returns the bytes of a zone's file. A name may come from a saved cube, so it cannot lead out of the database.
std::string zone_file(const std::string& name) {
  const char* given = std::getenv("TZDIR");  // NOLINT(concurrency-mt-unsafe): nothing here sets it.
  const std::filesystem::path folder = given != nullptr && *given != 0 ? given : "/usr/share/zoneinfo";
  const auto is_allowed = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || std::string_view("/_+-").find(static_cast<char>(letter)) != std::string::npos;
  };
  std::string bytes(most_zone_file_bytes, 0);
  std::error_code unknown;
  if (!name.empty() && name[0] >= 'A' && name[0] <= 'Z' && std::ranges::all_of(name, is_allowed) &&
      std::filesystem::is_regular_file(folder / name, unknown)) {
    bytes.resize(std::ifstream(folder / name, std::ios::binary).read(bytes.data(), std::ssize(bytes)).gcount());
  }
  if (bytes.starts_with("TZif")) return bytes;
  if (!std::filesystem::exists(folder / "UTC", unknown)) {
    throw InputError(message("The time zone '", name, "' needs the system's database, which is not in ",
                             folder.string(), ". Install the package tzdata, or set TZDIR."));
  }
  throw InputError(message("There is no time zone '", name.substr(0, 100),
                           "'. Give a name such as 'Europe/Oslo', or an offset such as '+05:30'."));
}

}  // namespace

const TimeZone* TimeZone::named(std::string_view name) {
  static std::mutex mutex;
  static auto& zones = *new std::map<std::string, std::unique_ptr<TimeZone>>;  // Threads may use them during exit.
  const std::string canonical = canonical_name(name);
  if (canonical == "UTC") return nullptr;
  std::unique_lock lock(mutex);
  if (const auto known = zones.find(canonical); known != zones.end()) return known->second.get();
  lock.unlock();  // A fork during the read of a file must not inherit a held lock.
  std::unique_ptr<TimeZone> zone(new TimeZone(canonical));
  lock.lock();
  return zones.try_emplace(canonical, std::move(zone)).first->second.get();
}

TimeZone::TimeZone(std::string name) : name_(std::move(name)) {
  if (const std::optional<Index> offset = fixed_offset(name_)) {
    offsets_ = {*offset};
  } else {
    read_tzif(zone_file(name_));
  }
}

void TimeZone::read_tzif(std::string_view bytes) {
  TzifReader reader{bytes};
  const std::array<Index, 6> old = reader.header();  // The first part has times of 32 bits.
  reader.take(old[0] + old[1] + 8 * old[2] + 5 * old[3] + 6 * old[4] + old[5]);
  const auto [ut_flags, standard_flags, leap_seconds, count, type_count, letters] = reader.header();
  if (leap_seconds != 0) refuse_zone_file();
  TzifReader times{reader.take(8 * count)};
  const std::string_view type_numbers = reader.take(count);
  const std::string_view types = reader.take(6 * type_count);
  const auto offset_of = [&](Index type) {
    if (type >= std::ssize(types) / 6) refuse_zone_file();
    return TzifReader{types.substr(6 * type)}.number(4);
  };
  offsets_ = {offset_of(0)};
  for (const char type : type_numbers) add_transition(times.number(8), offset_of(static_cast<std::uint8_t>(type)));
  reader.take(letters + standard_flags + ut_flags + 1);
  const Index listed_until = count > 0 ? TzifReader{{type_numbers.data() - 8, 8}}.number(8) : first_second;
  extend_by_rule(reader.rest.substr(0, reader.rest.find('\n')), listed_until);
}

void TimeZone::extend_by_rule(std::string_view rule, Index after) {
  PosixRuleReader reader{rule};
  reader.skip_abbreviation();
  const Index standard = -reader.duration();
  reader.skip_abbreviation();
  const Index daylight = reader.rest.starts_with(',') ? standard + 3600 : -reader.duration();
  const std::optional<PosixRuleReader::Change> start = reader.change();
  const std::optional<PosixRuleReader::Change> end = reader.change();
  for (int year = 1900; start && end && year <= 10'000; ++year) {
    const auto [earlier, later] = std::minmax({std::pair(start->wall_second_in(year) - standard, daylight),
                                               std::pair(end->wall_second_in(year) - daylight, standard)});
    for (const auto& [second, offset] : {earlier, later}) {
      if (second > after) add_transition(second, offset);
    }
  }
}

void TimeZone::add_transition(Index second, Index offset) {
  if (offset == offsets_.back()) return;
  if (std::abs(offset) >= seconds_per_day || (!transitions_.empty() && second <= transitions_.back()))
    refuse_zone_file();
  transitions_.push_back(second);
  offsets_.push_back(offset);
}

TimeZone::Span TimeZone::span_at(Index second) const {
  const auto next = std::ranges::upper_bound(transitions_, second);
  return {next == transitions_.begin() ? INT64_MIN : next[-1], next == transitions_.end() ? INT64_MAX : *next,
          offsets_[next - transitions_.begin()]};
}

Index TimeZone::second_at(Index wall_second, Repeated repeated) const {
  Span span = span_at(wall_second - seconds_per_day);
  while (wall_second - span.offset >= span.end) {
    const Span next = span_at(span.end);
    if (wall_second - next.offset < next.first) return wall_second - span.offset;
    span = next;
  }
  const Span next = span_at(span.end);
  const bool comes_again = span.end != INT64_MAX && wall_second - next.offset >= next.first;
  return wall_second - (comes_again && repeated == Repeated::later ? next : span).offset;
}

}  // namespace orefold::cube
