#include "orefold/cube.hpp"

#include "core/message.hpp"
#include "cube/cursor.hpp"
#include "cube/facts.hpp"
#include "cube/lookups.hpp"
#include "cube/plan.hpp"
#include "cube/store.hpp"
#include "engine/placement.hpp"
#include "orefold/error.hpp"

namespace orefold {

using namespace cube;

namespace {

constexpr std::size_t max_batch_id_bytes = 1000;

/// With fewer rows for each thread, the CPU is done before CUDA has started.
constexpr Index rows_that_repay_a_gpu = 8'000'000;

keyed::Workspace workspace_for(Context& context, const SharedSnapshot& snapshot) {
  return keyed::Workspace(context, [snapshot](Place place) { return snapshot->held_bytes(place); });
}

/// For "auto", cells are worked on where they are.
void move_to_cells(keyed::Workspace& workspace, const Snapshot& snapshot) {
  const Place home = snapshot.home();
  const std::vector<Place> named = named_places(workspace.context().config().device, home);
  workspace.move_to(named.empty() ? std::vector{home} : named);
}

/// What "auto" takes for rows that are on the host.
Place place_for(keyed::Workspace& workspace, Index rows) {
  if (rows < rows_that_repay_a_gpu * workspace.context().threads()) return host;
  try {
    workspace.move_to(0);
  } catch (const DeviceError&) {
    return host;
  }
  return 0;
}

Segment aggregate(keyed::Workspace& workspace, const cube::Schema& schema, Input& input) {
  Context& context = workspace.context();
  const std::string& device = context.config().device;
  if (input.place() != host) require_same_place(device, input.place());
  std::vector<Place> places = named_places(device, input.place());
  if (const std::optional<Index> rows = input.array_rows(); rows && places.empty()) {
    places = {input.place() != host ? input.place() : place_for(workspace, *rows)};
  }
  if (!places.empty()) workspace.move_to(places);  // A GPU that is missing is an error before the rows are read.
  workspace.move_to(input.place());
  context.begin_stage("Reading", 1);
  Facts facts = read_facts(workspace, schema, input, !places.empty() && places.front() != host);
  if (places.empty()) places = {place_for(workspace, keyed::size_of(facts.pieces))};
  workspace.move_to(places);
  return build_segment(workspace, schema, std::move(facts));
}

/// Segments that each fit could still be too wide to merge.
void require_merged_key_fits(Budget& budget, const Snapshot& snapshot) {
  std::vector<Index> sizes(snapshot.schema.dimensions);
  int most_bits = 0;
  for (int axis = 0; axis < snapshot.schema.dimensions; ++axis) {
    for (const SharedSegment& segment : snapshot.segments) sizes[axis] += segment->dictionaries[axis]->size();
    most_bits += code_bits(sizes[axis]);
  }
  if (most_bits <= max_key_bits) return;
  for (int axis = 0; axis < snapshot.schema.dimensions; ++axis)
    sizes[axis] = snapshot.members(budget, axis).all->size();
  require_key_fits(snapshot.schema, sizes);
}

/// Returns whether it merged any.
bool merge_full_tiers(keyed::Workspace& workspace, const cube::Schema& schema, std::vector<SharedSegment>& segments) {
  const std::size_t before = segments.size();
  for (auto tier = full_tier(segments); !tier.empty(); tier = full_tier(segments)) {
    SharedSegment merged = merge_segments(workspace, schema, tier);
    std::erase_if(segments, [&](const SharedSegment& one) { return std::ranges::count(tier, one) > 0; });
    segments.push_back(std::move(merged));
  }
  return segments.size() < before;
}

/// Merging only saves time later, so a lack of room for it must not lose the batch.
void commit_merged(Store::Writer& writer, keyed::Workspace& workspace, const cube::Schema& schema,
                   const std::vector<SharedSegment>& segments) {
  std::vector<SharedSegment> merged = segments;
  try {
    if (merge_full_tiers(workspace, schema, merged)) return writer.commit(workspace, schema, merged);
  } catch (const LimitError&) {
    merged.clear();
  } catch (const StorageError&) {
    merged.clear();
  }
  writer.commit(workspace, schema, segments);
}

Index count_matches(keyed::Workspace& workspace, Lookups& lookups, const Snapshot& snapshot, sql::Expr condition,
                    Index segment) {
  const Cuboid& source = snapshot.segments[segment]->covering(condition->axes, true);
  if (source.pieces.empty()) return 0;
  const Reading reading{&source, lookups.filter(condition, segment, source)};
  const Cuboid total = regroup(workspace, {.kept = std::vector<int>(snapshot.schema.measures.size())}, {&reading, 1});
  const Cursor cells(workspace, total, 1);
  return cells.has_ended() ? 0 : cells.current()[0];
}

}  // namespace

Cube Cube::build(const Rows& rows, const Options& options, const Config& config) {
  Input input(rows);
  for (const auto& [name, is_axis] : columns_of(options, input.names())) input.choose(name);
  const cube::Schema schema = declare(options, input.names(), input.types());
  auto store = std::make_shared<Store>(options.path);
  store->require_vacant(false);
  Context context(config);
  Store::Writer writer(*store, context);
  store->require_vacant(false);  // Another writer may have come first.
  keyed::Workspace workspace(context);
  std::vector<SharedSegment> segments{complete(workspace, schema, aggregate(workspace, schema, input))};
  if (segments.front()->rows == 0) segments.clear();
  writer.commit(workspace, schema, std::move(segments));
  return Cube(store);
}

Cube Cube::open(const std::filesystem::path& path) {
  if (path.empty()) throw InputError("The path of the cube is empty.");
  Cube cube(std::make_shared<Store>(path));
  cube.store_->latest();
  return cube;
}

bool Cube::append(const Rows& rows, const std::optional<std::string>& batch_id, const Config& config) {
  Input input(rows);
  if (batch_id && batch_id->size() > max_batch_id_bytes) {
    throw InputError(
        message("A batch id can have ", max_batch_id_bytes, " bytes at most, not ", batch_id->size(), "."));
  }
  Context context(config);
  store_->latest();
  Store::Writer writer(*store_, context);
  const SharedSnapshot snapshot = store_->latest();
  const cube::Schema& schema = snapshot->schema;
  std::vector<SharedSegment> segments = snapshot->segments;
  if (batch_id && std::ranges::any_of(segments, [&](const auto& one) { return one->has_batch(*batch_id); }))
    return false;

  for (const Axis& field : schema.fields()) input.choose(field.name);
  keyed::Workspace workspace = workspace_for(context, snapshot);
  Segment segment = aggregate(workspace, schema, input);
  if (segment.rows == 0 && !batch_id) return true;
  if (batch_id) segment.batch_ids.push_back(*batch_id);
  segments.push_back(complete(workspace, schema, std::move(segment)));
  require_merged_key_fits(context.budget(host), Snapshot(schema, segments));
  commit_merged(writer, workspace, schema, segments);
  return true;
}

Result Cube::sql(std::string_view query, const Config& config) const {
  const SharedSnapshot snapshot = store_->latest();
  const sql::Query bound = sql::bind_query(snapshot->schema, query);
  Context context(config);
  keyed::Workspace workspace = workspace_for(context, snapshot);
  move_to_cells(workspace, *snapshot);
  return execute(workspace, *snapshot, bound, plan_query(*snapshot, bound));
}

std::string Cube::explain(std::string_view query) const {
  const SharedSnapshot snapshot = store_->latest();
  const sql::Query bound = sql::bind_query(snapshot->schema, query);
  return describe(*snapshot, bound, plan_query(*snapshot, bound));
}

std::vector<Field> Cube::fields() const {
  const SharedSnapshot snapshot = store_->latest();
  std::vector<Field> fields;
  for (std::size_t number = 0; const auto& [name, type, grain] : snapshot->schema.fields()) {
    const bool is_axis = number++ < snapshot->schema.axes.size();
    if (std::ranges::count(fields, name, &Field::name) > 0) continue;
    fields.push_back({name, name_of(type), is_axis, grain != Grain::none});
  }
  return fields;
}

Info Cube::info(const Config& config) const {
  Budget budget = host_budget(config.memory_limit);
  return store_->latest()->info(budget);
}

void Cube::save(const std::filesystem::path& path, const Config& config) const {
  if (path.empty()) throw InputError("The path of the cube is empty.");
  const SharedSnapshot snapshot = store_->latest();
  Store copy(path);
  if (copy.is_same_folder(*store_)) return;
  copy.require_vacant(true);
  Context context(config);
  Store::Writer writer(copy, context);
  keyed::Workspace workspace = workspace_for(context, snapshot);
  writer.commit(workspace, snapshot->schema, snapshot->segments);
}

std::int64_t Cube::drop(std::string_view condition, const Config& config) {
  Context context(config);
  store_->latest();
  Store::Writer writer(*store_, context);
  const SharedSnapshot snapshot = store_->latest();
  const sql::Query query = sql::bind_condition(snapshot->schema, condition);
  keyed::Workspace workspace = workspace_for(context, snapshot);
  move_to_cells(workspace, *snapshot);
  Lookups lookups(context, *snapshot);
  std::vector<SharedSegment> segments;
  Index dropped = 0;
  for (Index number = 0; number < std::ssize(snapshot->segments); ++number) {
    context.begin_stage("Dropping", 1);
    SharedSegment segment = snapshot->segments[number];
    if (const Index matches = count_matches(workspace, lookups, *snapshot, query.where, number); matches > 0) {
      dropped += matches;
      const auto others = [&](const Cuboid& cuboid) { return lookups.filter(query.where, number, cuboid, true); };
      segment = filter_segment(workspace, snapshot->schema, *segment, segment->rows - matches, others);
    }
    if (segment->rows > 0 || segment->batch_ids.size() > 0) segments.push_back(std::move(segment));
  }
  if (dropped > 0) writer.commit(workspace, snapshot->schema, std::move(segments));
  return dropped;
}

void Cube::compact(const Config& config) {
  Context context(config);
  store_->latest();
  Store::Writer writer(*store_, context);
  const SharedSnapshot snapshot = store_->latest();
  keyed::Workspace workspace = workspace_for(context, snapshot);
  move_to_cells(workspace, *snapshot);
  if (snapshot->segments.size() < 2) return;
  writer.commit(workspace, snapshot->schema, {merge_segments(workspace, snapshot->schema, snapshot->segments)});
}

}  // namespace orefold
