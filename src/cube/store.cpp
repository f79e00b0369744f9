#include "cube/store.hpp"

#include <set>
#include <thread>

#include "core/message.hpp"
#include "cube/manifest.hpp"
#include "cube/segment_file.hpp"
#include "orefold/error.hpp"

namespace orefold::cube {
namespace {

namespace fs = std::filesystem;

constexpr const char* manifest_name = "manifest";
constexpr const char* next_manifest_name = "manifest.next";
constexpr const char* lock_name = "writer.lock";
constexpr Index max_manifest_bytes = Index{64} << 20;

bool is_segment_name(const fs::path& name) {
  return name.extension() == ".segment" && name.string().find_first_not_of("0123456789abcdef") == 16;
}

bool is_there(const fs::path& path) {
  std::error_code unknown;
  return fs::exists(path, unknown);
}

std::vector<fs::path> names_in(const fs::path& folder) {
  std::vector<fs::path> names;
  std::error_code error;
  for (fs::directory_iterator next(folder, error); !error && next != fs::directory_iterator(); next.increment(error)) {
    names.push_back(next->path().filename());
  }
  return names;
}

/// Says which file a FormatError is about.
template <class Read>
auto blaming(const fs::path& path, const Read& read) try {
  return read();
} catch (const FormatError& error) {
  if (std::string_view(error.what()).starts_with(path.string())) throw;
  throw FormatError(message(path.string(), ": ", error.what()));
}

Manifest read_manifest(const InputFile& file) {
  Bytes bytes(std::min(file.size(), max_manifest_bytes));
  file.read(0, bytes.data(), std::ssize(bytes));
  return blaming(file.path(), [&] { return parse_manifest(bytes); });
}

/// The segments that a folder's manifest names now. Nothing if it has one that cannot be read.
std::optional<std::set<fs::path>> live_segments(const fs::path& folder) try {
  std::set<fs::path> names;
  if (!is_there(folder / manifest_name)) return names;
  for (const Word id : read_manifest(InputFile(folder / manifest_name)).segments) names.insert(segment_name(id));
  return names;
} catch (const Error&) {
  return std::nullopt;
}

}  // namespace

Store::Store(const fs::path& folder) : folder_(folder.empty() ? folder : fs::absolute(folder)) {
  if (!folder_.has_filename()) folder_ = folder_.parent_path();
}

SharedSnapshot Store::latest() {
  const std::scoped_lock lock(mutex_);
  while (!folder_.empty() && !(manifest_ && manifest_->is_current())) {
    if (!is_there(folder_)) throw InputError(message(folder_.string(), ": No such file or directory."));
    if (!is_there(folder_ / manifest_name)) {
      throw FormatError(message(folder_.string(), " is not a cube: it is not a folder with a manifest."));
    }
    auto manifest = std::make_unique<InputFile>(folder_ / manifest_name);
    try {
      snapshot_ = load(*manifest);
      manifest_ = std::move(manifest);
      break;
    } catch (const Error&) {
      if (manifest->is_current()) throw;  // Otherwise a writer has merged a segment away meanwhile.
    }
  }
  return snapshot_;
}

SharedSnapshot Store::load(const InputFile& manifest) const {
  auto [schema, ids, bookmarks] = read_manifest(manifest);
  const std::span<const SharedSegment> known = snapshot_ ? snapshot_->segments : std::span<const SharedSegment>();
  std::vector<SharedSegment> segments;
  for (const Word id : ids) {
    if (const auto found = std::ranges::find(known, id, &Segment::id); found != known.end()) {
      segments.push_back(*found);
      continue;
    }
    const fs::path path = folder_ / segment_name(id);
    if (!is_there(path)) throw FormatError(message("The cube is damaged: ", path.string(), " is missing."));
    const auto file = std::make_shared<const InputFile>(path);
    segments.push_back(blaming(path, [&, &schema = schema] { return read_segment(file, schema, id); }));
  }
  return std::make_shared<Snapshot>(std::move(schema), std::move(segments), std::move(bookmarks));
}

void Store::require_vacant(bool may_replace) const {
  if (folder_.empty()) return;
  std::error_code unknown;
  const std::string name = folder_.string();
  if (!fs::is_directory(is_there(folder_) ? folder_ : folder_.parent_path(), unknown)) {
    throw InputError(is_there(folder_) ? message(name, " is a file, and a cube is a folder. Choose another name.")
                                       : message(name, " cannot be made, as there is no folder ",
                                                 folder_.parent_path().string(), "."));
  }
  if (is_there(folder_ / manifest_name) && live_segments(folder_)) {
    if (may_replace) return;
    throw InputError(message(name, " already holds a cube. Append to it, delete it, or choose another name."));
  }
  for (const fs::path& file : names_in(folder_)) {
    if (file == next_manifest_name || file == lock_name || is_segment_name(file)) continue;
    throw InputError(
        message(name, " holds other files, such as ", file.string(), ". A cube needs a folder of its own."));
  }
}

bool Store::is_same_folder(const Store& other) const {
  std::error_code unknown;
  return fs::equivalent(folder_, other.folder_, unknown);
}

Store::Writer::Writer(Store& store, Context& context) : store_(store), turn_(store.writer_mutex_, std::defer_lock) {
  const auto wait_until = [&](const auto& has_turn) {
    while (!has_turn()) {
      context.begin_stage("Waiting for another writer", 1);
      context.poll();
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  };
  wait_until([&] { return turn_.try_lock(); });
  if (store.folder_.empty()) return;
  made_folder_ = make_folder(store.folder_);
  wait_until([&] { return lock_.emplace(store.folder_ / lock_name).is_held(); });
}

Store::Writer::~Writer() {  // NOLINT(bugprone-exception-escape): only if memory runs out.
  const fs::path& folder = store_.folder_;
  if (folder.empty()) return;
  std::error_code ignored;  // The next writer tries again.
  const std::optional<std::set<fs::path>> live = live_segments(folder);
  for (const fs::path& file : names_in(folder)) {
    if (file == next_manifest_name || (live && is_segment_name(file) && !live->contains(file)))
      fs::remove(folder / file, ignored);
  }
  if (is_there(folder / manifest_name)) return;
  fs::remove(folder / lock_name, ignored);
  if (made_folder_) fs::remove(folder, ignored);
}

void Store::Writer::commit(keyed::Workspace& workspace, const Schema& schema, std::vector<SharedSegment> segments,
                           const Bookmarks& bookmarks) {
  const fs::path& folder = store_.folder_;
  workspace.move_to(host);  // This also waits for a GPU, whose cells other threads may read from now on.
  if (folder.empty()) {
    const std::scoped_lock lock(store_.mutex_);
    store_.snapshot_ = std::make_shared<Snapshot>(schema, std::move(segments), bookmarks);
    return;
  }
  workspace.context().begin_stage("Writing", 1);
  const std::set<fs::path> live = live_segments(folder).value_or(std::set<fs::path>());
  for (SharedSegment& segment : segments) {
    const std::string name = segment_name(segment->id);
    if (!live.contains(name)) segment = write_segment(workspace, folder / name, *segment);
  }
  auto snapshot = std::make_shared<Snapshot>(schema, std::move(segments), bookmarks);
  const DurableFile next(folder / next_manifest_name);
  next.write(0, manifest_bytes(*snapshot));
  next.flush();
  const std::scoped_lock lock(store_.mutex_);
  next.replace(folder / manifest_name);
  store_.manifest_ = std::make_unique<InputFile>(folder / manifest_name);
  store_.snapshot_ = std::move(snapshot);
}

}  // namespace orefold::cube
