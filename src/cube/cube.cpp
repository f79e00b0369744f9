#include "orefold/cube.hpp"

#include "core/message.hpp"
#include "core/together.hpp"
#include "cube/calendar.hpp"
#include "cube/cursor.hpp"
#include "cube/lookups.hpp"
#include "cube/plan.hpp"
#include "cube/querying.hpp"
#include "cube/result.hpp"
#include "cube/transaction.hpp"
#include "engine/placement.hpp"
#include "orefold/error.hpp"

namespace orefold::cube {
namespace {

keyed::Workspace workspace_for(Context& context, const SharedSnapshot& snapshot) {
  return keyed::Workspace(context, [snapshot](Place place) { return snapshot->held_bytes(place); });
}

/// Moves to the devices that the configuration names. With "auto", it moves to where the cells are.
void move_to_cells(keyed::Workspace& workspace, const Snapshot& snapshot) {
  const Place home = snapshot.home();
  const std::vector<Place> named = named_places(workspace.context(), home);
  workspace.move_to(named.empty() ? std::vector{home} : named);
}

Index count_matches(keyed::Workspace& workspace, Lookups& lookups, const Snapshot& snapshot, sql::Expr condition,
                    Index segment) {
  const Cuboid& source = snapshot.segments[segment]->covering(snapshot.schema, condition->axes);
  return source.pieces.empty() ? 0 : count_rows(workspace, {&source, lookups.filter(condition, segment, source)});
}

/// Rows can be taken out only of the cuboids that tell them from the others.
void require_in_every_base(const Schema& schema, Mask axes) {
  for (const Mask base : schema.bases) {
    if (covers(base, axes)) continue;
    throw InputError(message("These rows cannot be dropped. The cube was built from queries, and its cuboid of ",
                             base != 0 ? listing(schema.names_of(base)) : "totals", " lacks ",
                             listing(schema.declarations_of(axes & ~base)),
                             ". To drop by that, build the cube with it among the dimensions too."));
  }
}

Value last_in_period(const Axis& axis, const Dictionary& members, Index code) {
  if (code == members.null_code()) return {};
  const Wide tick =
      axis.type.kind == Kind::date ? Wide{seconds_per_day} * nanoseconds_per_second : power_of_ten(9 - axis.type.scale);
  if (axis.grain >= Grain::day) return Value(start_of(axis.grain, members.ordinals[code] + 1, axis.type.zone) - tick);
  const auto second = static_cast<Integer>(members.member(axis, code).exact / nanoseconds_per_second);
  return Value(Wide{period_at(axis.grain, second, axis.type.zone).end} * nanoseconds_per_second - tick);
}

}  // namespace

Result run_query(const SharedSnapshot& snapshot, std::string_view query, const sql::Hints& hints, const Config& config,
                 Index max_bytes) {
  const sql::Query bound = sql::bind_query(snapshot->schema, query, hints);
  const QueryPlan plan = plan_query(*snapshot, bound);
  Context context(config);
  keyed::Workspace workspace = workspace_for(context, snapshot);
  move_to_cells(workspace, *snapshot);
  return execute(workspace, *snapshot, bound, plan, max_bytes);
}

std::string explain_query(const Snapshot& snapshot, std::string_view query, const sql::Hints& hints) {
  const sql::Query bound = sql::bind_query(snapshot.schema, query, hints);
  return describe(snapshot, bound, plan_query(snapshot, bound));
}

Result members_of(const Snapshot& snapshot, int axis, const Config& config) {
  Budget budget = host_budget(config.memory_limit, config.ranks.get());
  const Axis& own = snapshot.schema.axes.at(axis);
  const Dictionary& members = *snapshot.members(budget, axis).all;
  std::vector<std::string> names{"first", "last"};
  names.resize(own.grain != Grain::none ? 2 : 1);
  std::vector columns(names.size(), ResultColumn(sql_type(own.type)));
  for (Index code = 0; code < members.size(); ++code) {
    columns[0].push_back(members.member(own, code));
    if (own.grain != Grain::none) columns[1].push_back(last_in_period(own, members, code));
  }
  return result_of(std::move(names), std::move(columns));
}

}  // namespace orefold::cube

namespace orefold {

Cube Cube::build(const cube::Rows& rows, const cube::Options& options, const Config& config) {
  return together(config, [&] {
    cube::Input input(rows);
    const cube::Schema schema = cube::declare(options, input);
    cube::Transaction transaction(options.path, config);
    transaction.add(cube::PartialCube::of(transaction.workspace(), schema, input));
    return transaction.commit();
  });
}

Cube Cube::open(const std::filesystem::path& path) {
  if (path.empty()) throw InputError("The path of the cube is empty.");
  Cube cube(std::make_shared<cube::Store>(path));
  cube.store_->latest();
  return cube;
}

bool Cube::append(const cube::Rows& rows, const std::optional<std::string>& batch_id, const Config& config) {
  return together(config, [&] {
    cube::Input input(rows);
    cube::Transaction transaction(*this, config);
    if (batch_id && transaction.has_batch(*batch_id)) return false;
    transaction.add(cube::PartialCube::of(transaction.workspace(), transaction.schema(), input), batch_id);
    transaction.commit();
    return true;
  });
}

cube::Result Cube::sql(std::string_view query, const Config& config) const {
  return cube::run_query(store_->latest(), query, {}, config, INT64_MAX);
}

std::string Cube::explain(std::string_view query) const {
  return cube::explain_query(*store_->latest(), query, {});
}

cube::Info Cube::info(const Config& config) const {
  Budget budget = host_budget(config.memory_limit, config.ranks.get());
  return store_->latest()->info(budget);
}

void Cube::save(const std::filesystem::path& path, const Config& config) const {
  if (path.empty()) throw InputError("The path of the cube is empty.");
  const cube::SharedSnapshot snapshot = store_->latest();
  cube::Store copy(path);
  if (copy.is_same_folder(*store_)) return;
  copy.require_vacant(true);
  Context context(config);
  cube::Store::Writer writer(copy, context);
  keyed::Workspace workspace = cube::workspace_for(context, snapshot);
  writer.commit(workspace, snapshot->schema, snapshot->segments, snapshot->metadata);
}

std::int64_t Cube::drop(std::string_view condition, const Config& config) {
  Context context(config);
  store_->latest();
  cube::Store::Writer writer(*store_, context);
  const cube::SharedSnapshot snapshot = store_->latest();
  const cube::sql::Query query = cube::sql::bind_condition(snapshot->schema, condition);
  cube::require_in_every_base(snapshot->schema, query.where->axes);
  keyed::Workspace workspace = cube::workspace_for(context, snapshot);
  cube::move_to_cells(workspace, *snapshot);
  cube::Lookups lookups(context, *snapshot);
  std::vector<cube::SharedSegment> segments;
  cube::Metadata metadata = snapshot->metadata;
  Index dropped = 0;
  for (Index number = 0; number < std::ssize(snapshot->segments); ++number) {
    context.begin_stage("Dropping", 1);
    cube::SharedSegment segment = snapshot->segments[number];
    if (const Index matches = cube::count_matches(workspace, lookups, *snapshot, query.where, number); matches > 0) {
      dropped += matches;
      const auto others = [&](const cube::Cuboid& cuboid) { return lookups.filter(query.where, number, cuboid, true); };
      segment = cube::filter_segment(workspace, snapshot->schema, *segment, segment->rows - matches, others);
      metadata.rename_segment(snapshot->segments[number]->id, segment->id);
    }
    if (segment->rows > 0 || segment->batch_ids.size() > 0 || !segment->table.empty())
      segments.push_back(std::move(segment));
  }
  if (dropped > 0) writer.commit(workspace, snapshot->schema, std::move(segments), metadata);
  return dropped;
}

void Cube::compact(const Config& config) {
  Context context(config);
  store_->latest();
  cube::Store::Writer writer(*store_, context);
  const cube::SharedSnapshot snapshot = store_->latest();
  keyed::Workspace workspace = cube::workspace_for(context, snapshot);
  cube::move_to_cells(workspace, *snapshot);
  auto [lasting, segments] = snapshot->metadata.split(snapshot->segments);
  if (lasting.size() < 2) return;
  segments.insert(segments.begin(), cube::merge_segments(workspace, snapshot->schema, lasting));
  writer.commit(workspace, snapshot->schema, std::move(segments), snapshot->metadata);
}

}  // namespace orefold
