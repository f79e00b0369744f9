#pragma once

#include <map>
#include <mutex>

#include "cube/segment.hpp"

namespace orefold::cube {

/// How far each source that is followed has been read, in the follower's own words.
using Bookmarks = std::map<std::string, std::string>;

/// A cube at one moment.
class Snapshot {
 public:
  Snapshot(Schema schema, std::vector<SharedSegment> segments, Bookmarks bookmarks = {})
      : schema(std::move(schema)),
        segments(std::move(segments)),
        bookmarks(std::move(bookmarks)),
        unions_(this->schema.axes.size()) {}

  /// The members of an axis in all segments. They are worked out once.
  const Union& members(Budget& budget, int axis) const;

  /// The memory that it takes in one place.
  Index held_bytes(Place place) const;

  /// The GPU that has its cells, or else the host.
  Place home() const;

  Info info(Budget& budget) const;

  const Schema schema;
  const std::vector<SharedSegment> segments;
  const Bookmarks bookmarks;

 private:
  mutable std::mutex mutex_;
  mutable std::vector<std::optional<Union>> unions_;
};

using SharedSnapshot = std::shared_ptr<const Snapshot>;

}  // namespace orefold::cube
