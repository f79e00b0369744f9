#pragma once

#include <map>

#include "core/fork.hpp"
#include "cube/segment.hpp"

namespace orefold::cube {

/// Holds what a cube commits beside its rows.
struct Metadata {
  /// The Python package keeps the record of the files that were read here. docs/formats.md gives the keys.
  std::map<std::string, std::string> entries;

  /// Maps names to the ids of the segments that may yet be taken back, for their rows or as lookup tables. Those are
  /// never merged.
  std::map<std::string, Word> provisional;

  std::optional<std::string> value_of(const std::string& key) const;

  /// Returns the segments that may be merged, and the provisional ones.
  std::pair<std::vector<SharedSegment>, std::vector<SharedSegment>> split(
      std::span<const SharedSegment> segments) const;

  /// A segment that is rewritten gets a new id, and stays provisional if it was.
  void rename_segment(Word from, Word to);
};

/// Returns the provisional name of a lookup table's segment.
inline std::string table_key(const std::string& name) {
  return "table:" + name;
}

/// A snapshot is the unchanging state of a cube after one commit.
class Snapshot {
 public:
  Snapshot(Schema schema, std::vector<SharedSegment> segments, Metadata metadata = {})
      : schema(std::move(schema)),
        segments(std::move(segments)),
        metadata(std::move(metadata)),
        unions_(this->schema.axes.size()) {}

  /// Returns the members of an axis in all segments. They are computed once.
  const MergedDictionary& members(Budget& budget, int axis) const;

  /// Returns the lookup tables by name.
  std::map<std::string, std::string_view> tables() const;

  /// Returns the bytes that it takes in one place.
  Index held_bytes(Place place) const;

  /// Returns the GPU that has its cells, or else the host.
  Place home() const;

  Info info(Budget& budget) const;

  const Schema schema;
  const std::vector<SharedSegment> segments;
  const Metadata metadata;

 private:
  mutable ForkSafeMutex mutex_;
  mutable std::vector<std::optional<MergedDictionary>> unions_;
};

using SharedSnapshot = std::shared_ptr<const Snapshot>;

std::vector<Info::Measure> describe_measures(const Schema& schema);
std::vector<std::pair<std::string, std::string>> describe_pairs(const Schema& schema);

}  // namespace orefold::cube
