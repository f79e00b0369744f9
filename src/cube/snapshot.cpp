#include "cube/snapshot.hpp"

#include <map>

#include "cube/calendar.hpp"

namespace orefold::cube {
namespace {

std::vector<Info::Measure> describe_measures(const Schema& schema) {
  std::vector<Info::Measure> measures;
  for (const auto& [name, type, kept] : schema.measures) {
    measures.push_back({name, name_of(type), {}});
    for (const char* function : {"count", "sum", "min", "max", "avg", "variance", "stddev"}) {
      if ((needs_of(*function_named(function)) & ~kept) == 0) measures.back().aggregates.emplace_back(function);
    }
  }
  for (const Axis& axis : std::span(schema.axes).subspan(schema.dimensions)) {
    auto found = std::ranges::find(measures, axis.name, &Info::Measure::name);
    if (found == measures.end()) found = measures.insert(found, {axis.name, name_of(axis.type), {}});
    found->aggregates.emplace_back("count distinct");
  }
  return measures;
}

std::vector<Info::Rollup> describe_rollups(const Schema& schema, std::span<const SharedSegment> segments) {
  std::map<Mask, Info::Rollup> by_axes;
  for (const SharedSegment& segment : segments) {
    for (const Cuboid& cuboid : std::span(segment->cuboids).subspan(base_count(schema))) {
      Info::Rollup& rollup = by_axes[cuboid.axes];
      rollup.dimensions = schema.names_of(cuboid.axes & schema.all_dimensions());
      if (cuboid.lanes.empty()) rollup.distinct = schema.names_of(cuboid.axes).back();
      rollup.cells += cuboid.cells();
      rollup.bytes += cuboid.bytes();
      ++rollup.segments;
    }
  }
  std::vector<Info::Rollup> rollups;
  rollups.reserve(by_axes.size());
  for (auto& [axes, rollup] : by_axes) rollups.push_back(std::move(rollup));
  return rollups;
}

}  // namespace

std::pair<std::vector<SharedSegment>, std::vector<SharedSegment>> Metadata::split(
    std::span<const SharedSegment> segments) const {
  std::pair<std::vector<SharedSegment>, std::vector<SharedSegment>> parts;
  for (const SharedSegment& segment : segments) {
    const bool is_provisional =
        std::ranges::any_of(provisional, [&](const auto& one) { return one.second == segment->id; });
    (is_provisional ? parts.second : parts.first).push_back(segment);
  }
  return parts;
}

void Metadata::rename_segment(Word from, Word to) {
  for (auto& [name, id] : provisional) id = id == from ? to : id;
}

const MergedDictionary& Snapshot::members(Budget& budget, int axis) const {
  const std::scoped_lock lock(mutex_);
  if (unions_[axis]) return *unions_[axis];
  std::vector<SharedDictionary> dictionaries;
  dictionaries.reserve(segments.size());
  for (const SharedSegment& segment : segments) dictionaries.push_back(segment->dictionaries[axis]);
  return unions_[axis].emplace(merge_dictionaries(budget, schema.axes[axis], dictionaries));
}

Index Snapshot::held_bytes(Place place) const {
  Index bytes = 0;
  for (const SharedSegment& segment : segments) {
    for (const SharedDictionary& dictionary : segment->dictionaries) bytes += place == host ? dictionary->bytes() : 0;
    for (const Cuboid& cuboid : segment->cuboids) {
      for (const keyed::Piece& piece : cuboid.pieces) bytes += piece.blob->copy_at(place) ? piece.blob->bytes() : 0;
    }
  }
  return bytes;
}

Place Snapshot::home() const {
  const auto largest = std::ranges::max_element(segments, {}, &Segment::rows);
  if (largest == segments.end() || (*largest)->cuboids.front().pieces.empty()) return host;
  return (*largest)->cuboids.front().pieces.front().blob->best_place();
}

Info Snapshot::info(Budget& budget) const {
  Info info;
  info.segments = std::ssize(segments);
  for (const SharedSegment& segment : segments) {
    info.rows += segment->rows;
    info.batches += segment->batch_ids.size();
    info.cells += segment->cuboids.front().cells();
    info.cell_bytes += segment->cuboids.front().bytes();
    for (const Cuboid& cuboid : segment->cuboids) info.bytes += cuboid.bytes();
    for (Index axis = 0; const SharedDictionary& dictionary : segment->dictionaries) {
      info.bytes += dictionary->bytes();
      info.cell_bytes += axis++ < schema.dimensions ? dictionary->bytes() : 0;
    }
  }
  for (int axis = 0; axis < schema.dimensions; ++axis) {
    const auto& [name, type, grain] = schema.axes[axis];
    info.dimensions.push_back({name, name_of(type), std::string(name_of(grain)), members(budget, axis).all->size()});
  }
  info.measures = describe_measures(schema);
  info.rollups = describe_rollups(schema, segments);
  return info;
}

}  // namespace orefold::cube
