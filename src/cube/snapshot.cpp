#include "cube/snapshot.hpp"

#include <map>

#include "cube/calendar.hpp"

namespace orefold::cube {
namespace {

/// Describes either the bases or the other cuboids.
std::vector<Info::Rollup> describe_cuboids(const Schema& schema, std::span<const SharedSegment> segments, bool bases) {
  std::map<std::pair<Mask, Coarsening>, Info::Rollup> by_axes;
  const auto entry = [&](Mask axes, const Coarsening& coarsening) -> Info::Rollup& {
    const Info::Rollup empty{declarations_of(schema, axes, coarsening),
                             axes >> schema.dimensions != 0 ? schema.names_of(axes).back() : ""};
    return by_axes.try_emplace({axes, coarsening}, empty).first->second;
  };
  for (const Mask base : std::span(schema.bases).first(bases ? schema.bases.size() : 0)) entry(base, {});
  for (const SharedSegment& segment : segments) {
    if (!segment->table.empty()) continue;
    const std::span all(segment->cuboids);
    for (const Cuboid& cuboid : bases ? all.first(schema.bases.size()) : all.subspan(schema.bases.size())) {
      Info::Rollup& rollup = entry(cuboid.axes, cuboid.coarsening);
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

std::vector<Info::Measure> describe_measures(const Schema& schema) {
  std::vector<Info::Measure> measures;
  for (Index number = 0; const auto& [name, type, kept] : schema.measures) {
    if (schema.is_paired(number++)) continue;
    measures.push_back({name, name_of(type), {}});
    for (const char* function : {"count", "sum", "min", "max", "avg", "variance", "stddev"}) {
      if ((needs_of(*function_named(function)) & ~kept) == 0) measures.back().aggregates.emplace_back(function);
    }
  }
  for (const Axis& axis : std::span(schema.axes).subspan(schema.dimensions)) {
    auto found = std::ranges::find(measures, axis.name, &Info::Measure::name);
    if (found == measures.end()) found = measures.insert(found, {axis.name, name_of(axis.type), {}});
    found->aggregates.emplace_back(axis.values == KeptValues::buckets ? "approx_quantile" : "count distinct");
    if (axis.values == KeptValues::counts) found->aggregates.emplace_back("median");
  }
  return measures;
}

std::vector<std::pair<std::string, std::string>> describe_pairs(const Schema& schema) {
  std::vector<std::pair<std::string, std::string>> pairs;
  for (const Measure& first : schema.measures) {
    if ((first.kept & keeps_products) != 0) pairs.emplace_back(first.name, std::next(&first)->name);
  }
  return pairs;
}

std::optional<std::string> Metadata::value_of(const std::string& key) const {
  const auto found = entries.find(key);
  return found != entries.end() ? std::optional(found->second) : std::nullopt;
}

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

std::map<std::string, std::string_view> Snapshot::tables() const {
  std::map<std::string, std::string_view> found;
  for (const auto& [key, id] : metadata.provisional) {
    const auto segment = std::ranges::find(segments, id, &Segment::id);  // Salvage may have lost it.
    if (key.starts_with(table_key("")) && segment != segments.end())
      found.emplace(key.substr(table_key("").size()), (*segment)->table);
  }
  return found;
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
  for (const SharedSegment& segment : segments) {
    info.segments += segment->table.empty() ? 1 : 0;
    info.rows += segment->rows;
    info.batches += segment->batch_ids.size();
    for (const Cuboid& cuboid : segment->cuboids) info.bytes += cuboid.bytes();
    for (Index axis = 0; const SharedDictionary& dictionary : segment->dictionaries) {
      info.bytes += dictionary->bytes();
      info.cell_bytes += axis++ < schema.dimensions ? dictionary->bytes() : 0;
    }
  }
  for (int axis = 0; axis < schema.dimensions; ++axis) {
    if (schema.is_coarser_grain(axis)) continue;
    const auto& [name, type, grain, values] = schema.axes[axis];
    info.dimensions.push_back({name, name_of(type), std::string(name_of(grain)), members(budget, axis).all->size()});
  }
  info.measures = describe_measures(schema);
  info.pairs = describe_pairs(schema);
  info.bases = describe_cuboids(schema, segments, true);
  info.rollups = describe_cuboids(schema, segments, false);
  for (const Info::Rollup& base : info.bases) {
    info.cells += base.distinct.empty() ? base.cells : 0;
    info.cell_bytes += base.distinct.empty() ? base.bytes : 0;
  }
  return info;
}

}  // namespace orefold::cube
