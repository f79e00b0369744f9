#include "cube/store.hpp"

#include <unistd.h>

#include <set>
#include <thread>

#include "core/message.hpp"
#include "core/warning.hpp"
#include "cube/folder.hpp"
#include "cube/segment_file.hpp"
#include "orefold/error.hpp"

namespace orefold::cube {
namespace {

namespace fs = std::filesystem;

/// Calls `read`, and puts the file's path in front of any FormatError.
template <class Read>
auto with_path_in_errors(const fs::path& path, const Read& read) try {
  return read();
} catch (const FormatError& error) {
  if (std::string_view(error.what()).starts_with(path.string())) throw;
  throw FormatError(message(path.string(), ": ", error.what()));
}

Manifest parse_manifest_of(const fs::path& folder, std::span<const std::byte> bytes) {
  return with_path_in_errors(folder / manifest_name, [&] { return parse_manifest(bytes); });
}

/// Returns a manifest's bytes, or none if the file cannot be read.
Bytes manifest_bytes_at(const fs::path& path) try {
  return read_manifest_bytes(InputFile(path));
} catch (const InputError&) {
  return {};
}

bool has_sound_manifest(const fs::path& folder) try {
  parse_manifest(manifest_bytes_at(folder / manifest_name));
  return true;
} catch (const FormatError&) {
  return false;
}

}  // namespace

Store::Store(const fs::path& folder) : folder_(folder.empty() ? folder : fs::absolute(folder)) {
  if (!folder_.has_filename()) folder_ = folder_.parent_path();
}

SharedSnapshot Store::latest() {
  const std::scoped_lock lock(mutex_);
  while (!folder_.empty() && !(manifest_ && manifest_->is_current())) {
    require_manifest(folder_);
    auto manifest = std::make_unique<InputFile>(folder_ / manifest_name);
    try {
      Bytes bytes = read_manifest_bytes(*manifest);
      if (!snapshot_ || bytes != snapshot_manifest_) snapshot_ = load(bytes);
      snapshot_manifest_ = std::move(bytes);
      manifest_ = std::move(manifest);
      break;
    } catch (const Error&) {
      if (manifest->is_current()) throw;  // Otherwise a writer has merged a segment away meanwhile.
    }
  }
  return snapshot_;
}

SharedSnapshot Store::load(std::span<const std::byte> bytes) const {
  Manifest manifest = parse_manifest_of(folder_, bytes);
  const std::span<const SharedSegment> known = snapshot_ ? snapshot_->segments : std::span<const SharedSegment>();
  std::vector<SharedSegment> segments;
  for (const Word id : manifest.segments) {
    if (const auto found = std::ranges::find(known, id, &Segment::id); found != known.end()) {
      segments.push_back(*found);
      continue;
    }
    const fs::path path = folder_ / segment_name(id);
    if (!exists_uncached(path)) throw FormatError(message("The cube is damaged: ", path.string(), " is missing."));
    const auto file = std::make_shared<const InputFile>(path);
    segments.push_back(with_path_in_errors(path, [&] { return read_segment(file, manifest.schema, id); }));
  }
  return std::make_shared<Snapshot>(std::move(manifest.schema), std::move(segments), std::move(manifest.metadata));
}

void Store::require_vacant(bool may_replace) const {
  if (folder_.empty()) return;
  std::error_code unknown;
  const std::string name = folder_.string();
  if (!fs::is_directory(exists_uncached(folder_) ? folder_ : folder_.parent_path(), unknown)) {
    throw InputError(
        exists_uncached(folder_)
            ? message(name, " is a file, and a cube is a folder. Choose another name.")
            : message(name, " cannot be made, as there is no folder ", folder_.parent_path().string(), "."));
  }
  const std::vector<fs::path> files = names_in(folder_);
  if (has_sound_manifest(folder_)) {
    if (may_replace) return;
    throw InputError(message(name, " already holds a cube. Append to it, delete it, or choose another name."));
  }
  const bool is_damaged = std::ranges::count(files, manifest_name) > 0 && std::ranges::any_of(files, is_segment_name);
  if (is_damaged || has_lost_manifest(folder_)) throw InputError(salvage_advice(folder_));
  for (const fs::path& file : files) {
    if (file == first_manifest_name || file == next_manifest_name || file == lock_name || is_segment_name(file))
      continue;
    throw InputError(
        message(name, " holds other files, such as ", file.string(), ". A cube needs a folder of its own."));
  }
}

bool Store::is_same_folder(const Store& other) const {
  std::error_code unknown;
  return fs::equivalent(folder_, other.folder_, unknown);
}

Store::Writer::Writer(Store& store, Context& context) : store_(store) {
  const auto wait_until = [&](const auto& has_turn) {
    while (!has_turn()) {
      context.begin_stage("Waiting for another writer", 1);
      context.poll();
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  };
  wait_until([&] { return store.writing_process_.exchange(getpid()) != getpid(); });
  turn_.reset(&store);
  const fs::path& folder = store.folder_;
  if (folder.empty()) return;
  made_folder_ = make_folder(folder);
  wait_until([&] { return lock_.emplace(folder / lock_name, Permissions::of(folder / manifest_name)).is_held(); });
  read_manifest();
}

void Store::Writer::read_manifest() {
  const fs::path path = store_.folder_ / manifest_name;
  if (exists_uncached(path)) {
    manifest_ = read_manifest_bytes(InputFile(path));
    segments_ = parse_manifest_of(store_.folder_, manifest_).segments;
    permissions_ = permissions_of_cube(path, segments_);
  } else if (has_lost_manifest(store_.folder_)) {
    throw FormatError(salvage_advice(store_.folder_));
  }
  // Only the bytes can be trusted. A server may give a new manifest the identity of one that a client still has open.
  const std::scoped_lock lock(store_.mutex_);
  if (manifest_ != store_.snapshot_manifest_) store_.manifest_.reset();
}

Store::Writer::~Writer() {  // NOLINT(bugprone-exception-escape): only if memory runs out.
  if (!lock_ || !lock_->is_held()) return;
  try {
    update_copy();
  } catch (const StorageError& error) {
    warn(message(error.what(), " The cube is whole, but the spare copy of its manifest is out of date."));
  }
  try {
    remove_leftovers();
  } catch (const StorageError&) {  // NOLINT(bugprone-empty-catch): the next writer tries again.
  }
}

/// The copy is only for salvage, so nobody waits for it to reach the disk.
void Store::Writer::update_copy() const {
  const fs::path& folder = store_.folder_;
  if (manifest_.empty()) return;
  if (state_ == State::unchanged && manifest_bytes_at(folder / manifest_copy_name) == manifest_) return;
  DurableFile copy(folder / next_manifest_name, permissions_);
  copy.write(0, manifest_);
  copy.rename(folder / manifest_copy_name);
}

void Store::Writer::remove_leftovers() const {
  const fs::path& folder = store_.folder_;
  // NFS can report the failure of a rename that it carried out. Then this writer does not know which segments count.
  if (manifest_bytes_at(folder / manifest_name) != manifest_) return;
  std::set<fs::path> live;
  for (const Word id : segments_) live.insert(segment_name(id));
  std::vector<fs::path> dead = names_in(folder);
  std::erase_if(dead, [&](const fs::path& file) { return !is_segment_name(file) || live.contains(file); });
  // Until the manifest's name is on the disk, a crash can bring back the one before, which needs its segments.
  if (state_ == State::unconfirmed) return;
  if (state_ == State::unchanged && !dead.empty() && !manifest_.empty()) flush_folder(folder);
  dead.insert(dead.end(), {next_manifest_name, first_manifest_name});
  if (manifest_.empty()) dead.emplace_back(lock_name);
  std::error_code error;
  for (const fs::path& file : dead) {
    fs::remove(folder / file, error);
    if (error) return;
  }
  if (manifest_.empty() && made_folder_) fs::remove(folder, error);
}

/// `save` may replace a cube that shares segments with the one that is saved. Their files serve if they are sound.
bool Store::Writer::is_stored(Context& context, const Schema& schema, const SharedSegment& segment) const {
  if (std::ranges::count(segments_, segment->id) == 0) return false;
  if (const std::scoped_lock lock(store_.mutex_); store_.snapshot_) return true;
  const fs::path path = store_.folder_ / segment_name(segment->id);
  return exists_uncached(path) &&
         check_segment(context, std::make_shared<const InputFile>(path), schema, segment->id).segment;
}

void Store::Writer::commit(keyed::Workspace& workspace, const Schema& schema, std::vector<SharedSegment> segments,
                           const Metadata& metadata) {
  const fs::path& folder = store_.folder_;
  workspace.move_to(host);  // This also waits for a GPU, whose cells other threads may read from now on.
  if (folder.empty()) {
    const std::scoped_lock lock(store_.mutex_);
    store_.snapshot_ = std::make_shared<Snapshot>(schema, std::move(segments), metadata);
    return;
  }
  workspace.context().begin_stage("Writing", 1);
  Bytes manifest = manifest_bytes(Snapshot(schema, segments, metadata));
  if (std::ssize(manifest) > max_manifest_bytes) {
    throw InputError(message("The manifest of ", folder.string(), " would take ",
                             readable_bytes(static_cast<double>(manifest.size())), ", and the limit is ",
                             readable_bytes(max_manifest_bytes),
                             ". Nothing was changed. Start a new cube for further files."));
  }
  DurableFile next(folder / next_manifest_name, permissions_);
  // This replaces a killed build's file without a gap.
  if (manifest_.empty()) next.rename(folder / first_manifest_name);
  std::vector<Word> ids;
  for (SharedSegment& segment : segments) {
    ids.push_back(segment->id);
    if (is_stored(workspace.context(), schema, segment)) continue;
    segment = write_segment(workspace, folder / segment_name(segment->id), *segment, permissions_);
  }
  auto snapshot = std::make_shared<Snapshot>(schema, std::move(segments), metadata);
  next.write(0, manifest);
  next.flush();
  flush_folder(folder);
  {
    Bytes remembered = manifest;
    const std::scoped_lock lock(store_.mutex_);
    next.rename(folder / manifest_name);  // This is the commit, so nothing after it may throw.
    store_.manifest_.reset();
    store_.snapshot_manifest_ = std::move(remembered);
    store_.snapshot_ = std::move(snapshot);
  }
  manifest_ = std::move(manifest);
  segments_ = std::move(ids);
  state_ = State::unconfirmed;
  try {
    flush_folder(folder);
    state_ = State::durable;
  } catch (const StorageError& error) {
    warn(message(error.what(),
                 " The change is in the cube, so do not repeat it, but it may not survive a power failure."));
  }
}

}  // namespace orefold::cube
