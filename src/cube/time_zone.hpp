#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/shared.hpp"

namespace orefold::cube {

/// A time zone gives the offset from UTC at each second since 1970. Zones last as long as the process, and each name
/// has one address. A null pointer stands for UTC.
class TimeZone {
 public:
  /// One offset holds from the second `first` until just before `end`.
  struct Span {
    Index first;
    Index end;
    Index offset;  ///< It counts seconds east of UTC.
  };

  /// Says which instant a wall-clock time means, where the clocks show it twice.
  enum class Repeated : std::uint8_t { earlier, later };

  /// Returns the zone for a name such as "Europe/Oslo", from the system's database, or for an offset such as "+05:30".
  /// Throws an InputError if there is none.
  static const TimeZone* named(std::string_view name);

  const std::string& name() const { return name_; }
  Span span_at(Index second) const;

  /// Returns the second at which the clocks show a time. One that they skip is read with the offset from before.
  Index second_at(Index wall_second, Repeated repeated) const;

 private:
  explicit TimeZone(std::string name);

  void read_tzif(std::string_view bytes);
  void extend_by_rule(std::string_view rule, Index after);
  void add_transition(Index second, Index offset);

  std::string name_;
  std::vector<Index> transitions_;
  std::vector<Index> offsets_;  // The first holds before any transition, and each other one from its transition on.
};

inline std::string name_of(const TimeZone* zone) {
  return zone != nullptr ? zone->name() : "UTC";
}

}  // namespace orefold::cube
