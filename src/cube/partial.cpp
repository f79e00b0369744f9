#include "cube/partial.hpp"

#include "core/message.hpp"
#include "cube/declaration.hpp"
#include "cube/facts.hpp"
#include "cube/manifest.hpp"
#include "cube/segment_file.hpp"
#include "engine/placement.hpp"
#include "orefold/error.hpp"

namespace orefold::cube {
namespace {

/// With fewer rows for each thread, the CPU is done before CUDA has started.
constexpr Index rows_that_repay_a_gpu = 8'000'000;

/// Returns the device that "auto" chooses for rows that are on the host.
Place place_for(keyed::Workspace& workspace, Index rows) {
  if (rows < rows_that_repay_a_gpu * workspace.context().threads()) return host;
  try {
    workspace.move_to(workspace.context().own_gpu());
  } catch (const DeviceError&) {
    return host;
  }
  return workspace.place();
}

/// Each process has chosen its bases by its own rows, so those may differ.
void require_same_schema(const Schema& one, Schema other) {
  other.bases = one.bases;
  if (schema_bytes(one) == schema_bytes(other)) return;
  const std::vector<Axis> mine = one.fields();
  const std::vector<Axis> theirs = other.fields();
  for (std::size_t field = 0; field < std::min(mine.size(), theirs.size()); ++field) {
    if (mine[field].name != theirs[field].name || mine[field].type == theirs[field].type) continue;
    throw InputError(message("Column '", mine[field].name, "' is ", name_of(mine[field].type), " on one rank, but ",
                             name_of(theirs[field].type), " on another. Give it one type."));
  }
  throw InputError("The ranks disagree. Each must give the same dimensions, measures and roll-ups.");
}

}  // namespace

Schema declare(const Options& options, Input& input) {
  for (const Field& field : columns_of(options, input.names())) input.choose(field.name);
  return declare(options, input.names(), input.types());
}

Bytes schema_bytes(const Schema& schema) {
  return manifest_bytes(Snapshot(schema, {}));
}

PartialCube PartialCube::of(keyed::Workspace& workspace, Schema schema, Input& input) {
  for (const Axis& field : schema.fields()) input.choose(field.name);
  Context& context = workspace.context();
  if (input.place() != host) require_same_place(context, input.place());
  std::vector<Place> places = named_places(context, input.place());
  if (const std::optional<Index> rows = input.array_rows(); rows && places.empty()) {
    places = {input.place() != host ? input.place() : place_for(workspace, *rows)};
  }
  if (!places.empty()) workspace.move_to(places);  // A GPU that is missing is an error before the rows are read.
  workspace.move_to(input.place());
  context.begin_stage("Reading", 1);
  Facts facts = read_facts(workspace, schema, input, !places.empty() && places.front() != host);
  if (places.empty()) places = {place_for(workspace, keyed::size_of(facts.pieces))};
  workspace.move_to(places);
  Segment segment = build_segment(workspace, schema, std::move(facts));
  return {std::move(schema), std::move(segment)};
}

Bytes PartialCube::to_bytes(keyed::Workspace& workspace) const {
  workspace.move_to(host);
  Archive archive;
  archive.put_bytes("schema", schema_bytes(schema));
  archive.put_bytes("segment", segment_bytes(workspace, segment));
  return archive.to_bytes();
}

PartialCube PartialCube::parse(std::span<const std::byte> bytes) {
  const Archive archive = Archive::parse(bytes);
  Schema schema = parse_manifest(archive.get_bytes("schema")).schema;
  Segment segment = *parse_segment(archive.get_bytes("segment"), schema);
  return {std::move(schema), std::move(segment)};
}

PartialCube PartialCube::merging(keyed::Workspace& workspace, std::vector<PartialCube> parts) {
  std::vector<SharedSegment> segments;
  for (const PartialCube& part : parts) {
    require_same_schema(parts.front().schema, part.schema);
    if (part.segment.rows > 0) segments.push_back(std::make_shared<Segment>(part.segment));
  }
  const auto is_in_all = [&](Mask base) {
    return std::ranges::all_of(
        segments, [&](const SharedSegment& one) { return std::ranges::count(one->cuboids, base, &Cuboid::axes) > 0; });
  };
  PartialCube merged = std::move(parts.front());
  if (!segments.empty()) merged.schema.bases = choose_bases(merged.schema, is_in_all);
  if (segments.size() == 1) merged.segment = *segments.front();
  if (segments.size() > 1) merged.segment = merge_bases(workspace, merged.schema, segments);
  return merged;
}

PartialCube PartialCube::with_other_ranks(keyed::Workspace& workspace) && {
  Ranks& ranks = workspace.context().ranks();
  if (ranks.size() == 1) return std::move(*this);
  workspace.move_to(host);
  const auto add = [&](const Bytes& later) { *this = merging(workspace, {std::move(*this), parse(later)}); };
  const Bytes whole = ranks.all_reduce([&] { return to_bytes(workspace); }, add);
  return ranks.rank() == 0 ? std::move(*this) : parse(whole);
}

}  // namespace orefold::cube
