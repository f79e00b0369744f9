#include "cube/transaction.hpp"

#include "core/message.hpp"
#include "cube/widening.hpp"
#include "orefold/error.hpp"

namespace orefold::cube {
namespace {

constexpr std::size_t max_batch_id_bytes = 1000;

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

/// Merges the segments of each full size tier. Returns whether it merged any.
bool merge_full_tiers(keyed::Workspace& workspace, const Schema& schema, std::vector<SharedSegment>& segments) {
  const std::size_t before = segments.size();
  for (auto tier = full_tier(segments); !tier.empty(); tier = full_tier(segments)) {
    SharedSegment merged = merge_segments(workspace, schema, tier);
    std::erase_if(segments, [&](const SharedSegment& one) { return std::ranges::count(tier, one) > 0; });
    segments.push_back(std::move(merged));
  }
  return segments.size() < before;
}

}  // namespace

std::vector<Field> fields_of(const Schema& schema, std::span<const SharedSegment> segments) {
  std::vector<Field> fields;
  for (std::size_t number = 0; const auto& [name, type, grain, values] : schema.fields()) {
    const bool has_members = number++ < schema.axes.size() && values == KeptValues::distinct;
    if (std::ranges::count(fields, name, &Field::name) > 0) continue;
    fields.push_back({name, name_of(type), has_members, grain != Grain::none, is_untyped(schema, segments, name)});
  }
  return fields;
}

Transaction::Transaction(const std::filesystem::path& path, const Config& config)
    : store_(std::make_shared<Store>(path)), context_(config), workspace_(context_) {
  if (is_writer()) {
    store_->require_vacant(false);
    writer_.emplace(*store_, context_);
    store_->require_vacant(false);  // Another writer may have come first.
  }
  context_.ranks().wait_for_all();
  std::error_code unknown;
  if (is_writer() || std::filesystem::is_directory(store_->folder(), unknown)) return;
  throw InputError(
      message("Every rank must see the cube's folder, and this one has no ", store_->folder().string(), "."));
}

Transaction::Transaction(const Cube& cube, const Config& config)
    : store_(CubeAccess::store(cube)),
      context_(config),
      before_(store_->latest()),
      workspace_(context_, [this](Place place) { return before_->held_bytes(place); }) {
  if (is_writer()) writer_.emplace(*store_, context_);
  context_.ranks().wait_for_all();  // Every rank must start from what the writer sees.
  before_ = store_->latest();
  schema_ = before_->schema;
  segments_ = before_->segments;
  metadata_ = before_->metadata;
}

/// Each rank keeps a cube in memory for itself. A folder is common to all, and only the first writes to it.
bool Transaction::is_writer() {
  return store_->folder().empty() || context_.ranks().rank() == 0;
}

bool Transaction::has_batch(const std::string& id) {
  if (id.size() > max_batch_id_bytes) {
    throw InputError(message("A batch id can have ", max_batch_id_bytes, " bytes at most, not ", id.size(), "."));
  }
  const auto has_it = [&](const SharedSegment& one) { return one->has_batch(id); };
  return context_.ranks().most(std::ranges::count_if(segments_, has_it)) > 0;
}

void Transaction::add(PartialCube partial, const std::optional<std::string>& batch_id) {
  auto [schema, segment] = std::move(partial).with_other_ranks(workspace_);
  schema_ = std::move(schema);
  if (batch_id) segment.batch_ids.push_back(*batch_id);
  if (segment.rows == 0 && !batch_id) return;
  segments_.push_back(writer_ ? finish_segment(workspace_, schema_, std::move(segment))
                              : std::make_shared<Segment>(std::move(segment)));
  is_changed_ = true;
}

void Transaction::add_provisional(const std::string& name, PartialCube partial) {
  if (partial.segment.rows > 0) add_apart(name, std::move(partial.segment));
}

void Transaction::set_table(const std::string& name, std::optional<std::string> table) {
  retract(table_key(name));
  if (table) add_apart(table_key(name), table_segment(schema_, *std::move(table)));
}

void Transaction::add_apart(const std::string& name, Segment segment) {
  segments_.push_back(finish_segment(workspace_, schema_, std::move(segment)));
  metadata_.provisional[name] = segments_.back()->id;
  is_changed_ = true;
}

void Transaction::retract(const std::string& name) {
  const auto found = metadata_.provisional.find(name);
  if (found == metadata_.provisional.end()) return;
  std::erase_if(segments_, [&](const SharedSegment& one) { return one->id == found->second; });
  confirm(name);
}

void Transaction::confirm(const std::string& name) {
  is_changed_ = metadata_.provisional.erase(name) > 0 || is_changed_;
}

void Transaction::widen(const std::string& column, const Type& given) {
  const Schema wider = widened_schema(schema_, segments_, column, given);
  workspace_.move_to(host);
  std::vector<SharedSegment> segments;
  Metadata metadata = metadata_;
  for (const SharedSegment& segment : segments_) {
    segments.push_back(widened_segment(workspace_, schema_, wider, *segment));
    metadata.rename_segment(segment->id, segments.back()->id);
  }
  std::tie(schema_, segments_, metadata_) = std::tuple(wider, std::move(segments), std::move(metadata));
  is_changed_ = true;
}

void Transaction::set_metadata(const std::string& key, std::optional<std::string> value) {
  if (value) {
    metadata_.entries[key] = *std::move(value);
  } else {
    metadata_.entries.erase(key);
  }
  is_changed_ = true;
}

/// Merges full tiers and commits, and returns whether it did. Merging only saves time later, so a lack of room for it
/// must not lose the batch.
bool Transaction::commit_merged() try {
  auto [merged, provisional] = metadata_.split(segments_);
  if (!merge_full_tiers(workspace_, schema_, merged)) return false;
  merged.insert(merged.end(), provisional.begin(), provisional.end());
  writer_->commit(workspace_, schema_, std::move(merged), metadata_);
  after_merge_.is_due = true;
  return true;
} catch (const LimitError&) {
  return false;
} catch (const StorageError&) {
  return false;
}

Cube Transaction::commit() {
  if (writer_ && (is_changed_ || !before_)) {
    require_merged_key_fits(context_.budget(host), Snapshot(schema_, segments_));
    if (!commit_merged()) writer_->commit(workspace_, schema_, segments_, metadata_);
  }
  context_.ranks().wait_for_all();  // The others may read the folder as soon as they return.
  return CubeAccess::cube_of(store_);
}

}  // namespace orefold::cube
