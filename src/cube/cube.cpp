#include "orefold/cube.hpp"

#include "core/message.hpp"
#include "core/together.hpp"
#include "cube/cursor.hpp"
#include "cube/lookups.hpp"
#include "cube/partial.hpp"
#include "cube/plan.hpp"
#include "cube/store.hpp"
#include "engine/placement.hpp"
#include "orefold/error.hpp"

namespace orefold {

using namespace cube;

namespace {

constexpr std::size_t max_batch_id_bytes = 1000;

keyed::Workspace workspace_for(Context& context, const SharedSnapshot& snapshot) {
  return keyed::Workspace(context, [snapshot](Place place) { return snapshot->held_bytes(place); });
}

/// For "auto", cells are worked on where they are.
void move_to_cells(keyed::Workspace& workspace, const Snapshot& snapshot) {
  const Place home = snapshot.home();
  const std::vector<Place> named = named_places(workspace.context(), home);
  workspace.move_to(named.empty() ? std::vector{home} : named);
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
                   const std::vector<SharedSegment>& segments, const Bookmarks& bookmarks) {
  std::vector<SharedSegment> merged = segments;
  try {
    if (merge_full_tiers(workspace, schema, merged)) {
      writer.commit(workspace, schema, std::exchange(merged, {}), bookmarks);
      return return_free_memory();
    }
  } catch (const LimitError&) {
    merged.clear();
  } catch (const StorageError&) {
    merged.clear();
  }
  writer.commit(workspace, schema, segments, bookmarks);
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

/// Each rank keeps a cube in memory for itself. A folder is common to all, and only the first writes to it.
bool is_writer(Context& context, const Store& store) {
  return store.folder().empty() || context.ranks().rank() == 0;
}

void require_common_folder(Context& context, const Store& store) {
  context.ranks().wait_for_all();
  std::error_code unknown;
  if (is_writer(context, store) || std::filesystem::is_directory(store.folder(), unknown)) return;
  throw InputError(
      message("Every rank must see the cube's folder, and this one has no ", store.folder().string(), "."));
}

}  // namespace

Cube CubeAccess::build(const std::filesystem::path& path, const Config& config,
                       const std::function<Partial(keyed::Workspace&)>& aggregate) {
  auto store = std::make_shared<Store>(path);
  Context context(config);
  std::optional<Store::Writer> writer;
  if (is_writer(context, *store)) {
    store->require_vacant(false);
    writer.emplace(*store, context);
    store->require_vacant(false);  // Another writer may have come first.
  }
  require_common_folder(context, *store);
  keyed::Workspace workspace(context);
  auto [schema, segment] = aggregate(workspace).with_other_ranks(workspace);
  if (writer) {
    std::vector<SharedSegment> segments{complete(workspace, schema, std::move(segment))};
    if (segments.front()->rows == 0) segments.clear();
    writer->commit(workspace, schema, std::move(segments), {});
  }
  context.ranks().wait_for_all();  // The others may read the folder as soon as they return.
  return Cube(store);
}

bool CubeAccess::append(Cube& cube, const std::optional<std::string>& batch_id, const Config& config,
                        const std::function<Partial(keyed::Workspace&, const cube::Schema&)>& aggregate,
                        const std::optional<Advance>& advance) {
  if (batch_id && batch_id->size() > max_batch_id_bytes) {
    throw InputError(
        message("A batch id can have ", max_batch_id_bytes, " bytes at most, not ", batch_id->size(), "."));
  }
  Store& store = *cube.store_;
  Context context(config);
  store.latest();
  std::optional<Store::Writer> writer;
  if (is_writer(context, store)) writer.emplace(store, context);
  const SharedSnapshot snapshot = store.latest();
  const cube::Schema& schema = snapshot->schema;
  std::vector<SharedSegment> segments = snapshot->segments;
  const auto has_batch = [&](const SharedSegment& one) { return batch_id && one->has_batch(*batch_id); };
  if (context.ranks().most(std::ranges::count_if(segments, has_batch)) > 0) return false;
  Bookmarks bookmarks = snapshot->bookmarks;
  if (advance && std::exchange(bookmarks[advance->bookmark], advance->to) != advance->from) return false;

  keyed::Workspace workspace = workspace_for(context, snapshot);
  Segment segment = aggregate(workspace, schema).with_other_ranks(workspace).segment;
  const bool adds_segment = segment.rows > 0 || batch_id;
  if (writer && (adds_segment || advance)) {
    if (batch_id) segment.batch_ids.push_back(*batch_id);
    if (adds_segment) segments.push_back(complete(workspace, schema, std::move(segment)));
    require_merged_key_fits(context.budget(host), Snapshot(schema, segments));
    commit_merged(*writer, workspace, schema, segments, bookmarks);
  }
  context.ranks().wait_for_all();
  return true;
}

Bookmarks CubeAccess::bookmarks(const Cube& cube) {
  return cube.store_->latest()->bookmarks;
}

Cube Cube::build(const Rows& rows, const Options& options, const Config& config) {
  return together(config, [&] {
    Input input(rows);
    const cube::Schema schema = declare(options, input);
    return CubeAccess::build(options.path, config,
                             [&](keyed::Workspace& workspace) { return Partial::of(workspace, schema, input); });
  });
}

Cube Cube::open(const std::filesystem::path& path) {
  if (path.empty()) throw InputError("The path of the cube is empty.");
  Cube cube(std::make_shared<Store>(path));
  cube.store_->latest();
  return cube;
}

bool Cube::append(const Rows& rows, const std::optional<std::string>& batch_id, const Config& config) {
  return together(config, [&] {
    Input input(rows);
    return CubeAccess::append(*this, batch_id, config, [&](keyed::Workspace& workspace, const cube::Schema& schema) {
      return Partial::of(workspace, schema, input);
    });
  });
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

std::vector<Field> CubeAccess::fields(const Cube& cube) {
  const SharedSnapshot snapshot = cube.store_->latest();
  std::vector<Field> fields;
  for (std::size_t number = 0; const auto& [name, type, grain] : snapshot->schema.fields()) {
    const bool is_axis = number++ < snapshot->schema.axes.size();
    if (std::ranges::count(fields, name, &Field::name) > 0) continue;
    fields.push_back({name, name_of(type), is_axis, grain != Grain::none});
  }
  return fields;
}

Info Cube::info(const Config& config) const {
  Budget budget = host_budget(config.memory_limit, config.ranks.get());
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
  writer.commit(workspace, snapshot->schema, snapshot->segments, snapshot->bookmarks);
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
  if (dropped > 0) writer.commit(workspace, snapshot->schema, std::move(segments), snapshot->bookmarks);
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
  writer.commit(workspace, snapshot->schema, {merge_segments(workspace, snapshot->schema, snapshot->segments)},
                snapshot->bookmarks);
}

}  // namespace orefold
