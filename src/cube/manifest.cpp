#include "cube/manifest.hpp"

#include "cube/archive_fields.hpp"

namespace orefold::cube {
namespace {

constexpr Index format_version = 2;

void put_metadata(Archive& archive, const Metadata& metadata) {
  Texts entries;
  for (const auto& [key, value] : metadata.entries) {
    entries.push_back(key);
    entries.push_back(value);
  }
  put_texts(archive, "metadata", entries);
  Texts names;
  std::vector<Word> ids;
  for (const auto& [name, id] : metadata.provisional) {
    names.push_back(name);
    ids.push_back(id);
  }
  put_texts(archive, "provisional", names);
  archive.put("provisional.segments", ids);
}

Metadata get_metadata(const Archive& archive, Index version) {
  Metadata metadata;
  if (version == 1 && !archive.arrays().contains("bookmarks.ends")) return metadata;
  const Texts entries = get_texts(archive, version == 1 ? "bookmarks" : "metadata");
  require(entries.size() % 2 == 0, "a key of its metadata has no value");
  for (Index key = 0; key < entries.size(); key += 2) metadata.entries.emplace(entries[key], entries[key + 1]);
  if (version == 1) return metadata;
  const Texts names = get_texts(archive, "provisional");
  const auto ids = archive.get<std::vector<Word>>("provisional.segments");
  require(names.size() == std::ssize(ids), "its provisional segments do not add up");
  for (Index name = 0; name < names.size(); ++name) metadata.provisional.emplace(names[name], ids[name]);
  return metadata;
}

Type type_of(std::span<const Integer> row) {
  require(is_within(row[0], 1, static_cast<int>(Kind::timestamp)) && is_within(row[1], 0, max_digits),
          "a type is unknown");
  const Type type{static_cast<Kind>(row[0]), static_cast<int>(row[1]), row[2] == 1, row[2] == 2};
  require(is_within(row[2], 0, type.kind == Kind::real ? 2 : 1), "a type is unknown");
  require(type.kind == Kind::timestamp ? type.scale == 6 || type.scale == 9
                                       : !type.is_utc && (type.kind == Kind::decimal || type.scale == 0),
          "a type is unknown");
  return type;
}

/// A manifest without these arrays has all the dimensions in each base, and only distinct values.
void read_cuboids(const Archive& archive, Schema& schema) {
  for (const Mask rollup : schema.rollups) require(covers(schema.all_dimensions(), rollup), "a roll-up is unknown");
  if (!archive.arrays().contains("bases")) {
    schema.bases = choose_bases(schema, {});
    return;
  }
  const auto kept_values = archive.get<std::vector<Integer>>("kept_values");
  require(kept_values.size() == schema.axes.size(), "its columns do not add up");
  for (int number = 0; Axis& axis : schema.axes) {
    const KeptValues most = axis.type.is_number() ? KeptValues::buckets : KeptValues::counts;
    require(is_within(kept_values[number], 0, number < schema.dimensions ? 0 : static_cast<int>(most)),
            "an aggregate is unknown");
    axis.values = static_cast<KeptValues>(kept_values[number++]);
  }
  schema.cuboids = archive.get<std::vector<Mask>>("cuboids");
  schema.bases = archive.get<std::vector<Mask>>("bases");
  for (const Mask cuboid : schema.cuboids) {
    require(covers(bit(std::ssize(schema.axes)) - 1, cuboid) && std::popcount(cuboid >> schema.dimensions) <= 1,
            "a roll-up is unknown");
  }
  const auto is_base = [&](Mask axes) { return std::ranges::count(schema.bases, axes) > 0; };
  require(schema.bases == choose_bases(schema, is_base), "its bases do not add up");
}

const TimeZone* saved_zone(std::string_view name) try {
  return TimeZone::named(name);
} catch (const InputError& error) {
  throw FormatError(message("The cube's time zone cannot be used. ", error.what()));
}

}  // namespace

Bytes manifest_bytes(const Snapshot& snapshot) {
  const Schema& schema = snapshot.schema;
  Texts names;
  Texts zones;
  std::vector<Integer> columns;
  const auto add = [&](const std::string& name, const Type& type, int more) {
    names.push_back(name);
    zones.push_back(type.zone != nullptr ? type.zone->name() : "");
    columns.insert(columns.end(),
                   {static_cast<int>(type.kind), type.scale, int{type.is_utc} + 2 * int{type.is_single}, more});
  };
  std::vector<Integer> kept_values;
  for (const auto& [name, type, grain, values] : schema.axes) {
    add(name, type, static_cast<int>(grain));
    kept_values.push_back(static_cast<int>(values));
  }
  for (const auto& [name, type, kept] : schema.measures) add(name, type, kept);
  std::vector<Word> segments;
  std::vector<Integer> segment_rows;  // They tell how many rows are lost with a segment's file.
  for (const SharedSegment& segment : snapshot.segments) {
    segments.push_back(segment->id);
    segment_rows.push_back(segment->rows);
  }

  Archive archive;
  archive.put("cube", format_version);
  put_texts(archive, "names", names);
  archive.put("columns", columns);
  if (!zones.letters.empty()) put_texts(archive, "zones", zones);
  archive.put("dimensions", Index{schema.dimensions});
  archive.put("axes", Index{std::ssize(schema.axes)});
  archive.put("chooses_rollups", schema.chooses_rollups);
  archive.put("rollups", schema.rollups);
  archive.put("cuboids", schema.cuboids);
  archive.put("bases", schema.bases);
  archive.put("kept_values", kept_values);
  archive.put("segments", segments);
  put_metadata(archive, snapshot.metadata);
  archive.put("segment_rows", segment_rows);
  return archive.to_bytes();
}

Manifest parse_manifest(std::span<const std::byte> bytes) {
  const Archive archive = Archive::parse(bytes);
  const auto version = archive.get<Index>("cube");
  if (version > format_version) {
    throw FormatError(message("The cube has format version ", version, ", and this release reads up to version ",
                              format_version, ". Upgrade Orefold."));
  }
  const Texts names = get_texts(archive, "names");
  const Texts zones = archive.arrays().contains("zones.ends") ? get_texts(archive, "zones") : Texts();
  const auto columns = archive.get<std::vector<Integer>>("columns");
  const auto axes = archive.get<Index>("axes");
  const auto dimensions = archive.get<Index>("dimensions");
  require(std::ssize(columns) == 4 * names.size() && is_within(axes, 1, max_axes) && is_within(dimensions, 1, axes) &&
              is_within(names.size() - axes, 0, max_measures),
          "its columns do not add up");
  Schema schema{{},
                static_cast<int>(dimensions),
                {},
                archive.get<bool>("chooses_rollups"),
                archive.get<std::vector<Mask>>("rollups"),
                {},
                {}};
  for (Index column = 0; const std::span<const Integer> row : in_rows(columns, 4)) {
    std::string name(names[column]);
    Type type = type_of(row);
    if (type.is_utc && column < zones.size() && !zones[column].empty()) type.zone = saved_zone(zones[column]);
    if (column++ < axes) {
      require(is_within(row[3], 0, type.is_time() ? static_cast<int>(Grain::year) : 0), "a grain is unknown");
      schema.axes.push_back({std::move(name), type, static_cast<Grain>(row[3])});
    } else {
      const int most = type.kind == Kind::text ? keeps_count : 2 * keeps_products - 1;
      require(is_within(row[3], 1, most) && !(type.is_time() && (row[3] & keeps_sum) != 0), "an aggregate is unknown");
      schema.measures.push_back({std::move(name), type, static_cast<int>(row[3])});
    }
  }
  require(schema.measures.empty() || (schema.measures.back().kept & keeps_products) == 0, "a pair has one measure");
  read_cuboids(archive, schema);
  return {std::move(schema), archive.get<std::vector<Word>>("segments"), get_metadata(archive, version)};
}

}  // namespace orefold::cube
