// Finds the damage in a cube's folder, and copies what is sound to a new one.

#include "core/message.hpp"
#include "cube/folder.hpp"
#include "cube/segment_file.hpp"
#include "cube/store.hpp"
#include "orefold/cube.hpp"

namespace orefold::cube {
namespace {

namespace fs = std::filesystem;

/// Holds the manifest or its copy, as far as it can be read.
struct ManifestFile {
  explicit ManifestFile(const fs::path& path) {
    if (!exists_uncached(path)) return;
    file = std::make_unique<InputFile>(path);
    Bytes bytes;
    try {
      bytes = read_manifest_bytes(*file);
      archive = Archive::parse(bytes);
    } catch (const Error& error) {
      problem = error.what();
      return;
    }
    manifest =
        parse_manifest(bytes);  // Its checksum holds, so an error here is no damage: it may be of a newer release.
  }

  /// Returns a segment's number of rows, which a manifest of version 1 does not have.
  std::optional<Index> rows_of(std::size_t segment) const {
    if (!archive.arrays().contains("segment_rows")) return std::nullopt;
    const auto rows = archive.get<std::vector<Integer>>("segment_rows");
    return segment < rows.size() ? std::optional(rows[segment]) : std::nullopt;
  }

  std::unique_ptr<InputFile> file;
  Archive archive;
  std::optional<Manifest> manifest;
  std::string problem = "It is missing.";
};

/// Holds the files of a cube at one moment. They are all open, so a writer may remove them.
class CubeFiles {
 public:
  static CubeFiles of(const fs::path& folder) {
    if (folder.empty()) throw InputError("The path of the cube is empty.");
    if (!has_lost_manifest(folder)) require_manifest(folder);
    while (true) {
      CubeFiles files(folder);
      if (!files.lacks_segment() || !files.main_.file || files.main_.file->is_current()) return files;
    }
  }

  /// Returns the manifest, or its copy if the manifest cannot be read.
  const ManifestFile& best() const { return main_.manifest ? main_ : copy_; }

  /// Reads everything, and adds the segments that pass to `sound`.
  Verification verify(Context& context, std::vector<SharedSegment>& sound) const {
    Verification found;
    const std::optional<Index> lost_with_manifest = best().manifest ? std::optional<Index>(0) : std::nullopt;
    if (!main_.manifest) found.damage.push_back({manifest_name, main_.problem, lost_with_manifest});
    // A cube of version 1 has no copy, and a power failure can leave an empty one.
    if (!copy_.manifest && (!main_.manifest || (copy_.file && copy_.file->size() > 0))) {
      found.damage.push_back({manifest_copy_name, copy_.problem, 0});
    }
    if (!best().manifest) return found;
    const Manifest& manifest = *best().manifest;
    context.begin_stage("Verifying", static_cast<int>(segments_.size()));
    for (std::size_t number = 0; number < segments_.size(); ++number, context.count_pass()) {
      const Word id = manifest.segments[number];
      SegmentCheck check{nullptr, std::nullopt, "It is missing."};
      if (segments_[number]) check = check_segment(context, segments_[number], manifest.schema, id);
      if (!check.segment) {
        found.damage.push_back({segment_name(id), check.damage, check.rows ? check.rows : best().rows_of(number)});
        continue;
      }
      ++found.sound_segments;
      found.sound_rows += check.segment->rows;
      sound.push_back(check.segment);
    }
    if (!main_.manifest) report_unlisted(manifest, found);
    return found;
  }

 private:
  explicit CubeFiles(const fs::path& folder)
      : folder_(folder), main_(folder / manifest_name), copy_(folder / manifest_copy_name) {
    if (!best().manifest) return;
    for (const Word id : best().manifest->segments) segments_.push_back(open_if_there(folder / segment_name(id)));
  }

  static std::shared_ptr<const InputFile> open_if_there(const fs::path& path) try {
    return std::make_shared<const InputFile>(path);
  } catch (const InputError&) {
    if (exists_uncached(path)) throw;
    return nullptr;
  }

  bool lacks_segment() const { return std::ranges::count(segments_, nullptr) > 0; }

  /// The copy may be a commit behind. A segment that it does not name may repeat the rows of others, so it is left out.
  void report_unlisted(const Manifest& copy, Verification& found) const {
    for (const fs::path& name : names_in(folder_)) {
      if (!is_segment_name(name) || std::ranges::count(copy.segments, name.string(), segment_name) > 0) continue;
      found.damage.push_back(
          {name.string(), "The manifest's copy does not name it. Its writer did not finish.", std::nullopt});
    }
  }

  fs::path folder_;
  ManifestFile main_;
  ManifestFile copy_;
  std::vector<std::shared_ptr<const InputFile>> segments_;  // A missing one is null.
};

}  // namespace

Verification verify(const fs::path& path, const Config& config) {
  Context context(config);
  std::vector<SharedSegment> sound;
  return CubeFiles::of(path).verify(context, sound);
}

Verification salvage(const fs::path& path, const fs::path& new_path, const Config& config) {
  if (new_path.empty()) throw InputError("The path of the new cube is empty.");
  const CubeFiles files = CubeFiles::of(path);
  const std::optional<Manifest>& manifest = files.best().manifest;
  if (!manifest) {
    throw FormatError(message(path.string(),
                              " cannot be salvaged, as neither its manifest nor the copy can be read, and only "
                              "they describe the columns. Put back a manifest of this cube from a backup."));
  }
  Store store(new_path);
  store.require_vacant(false);
  Context context(config);
  std::vector<SharedSegment> sound;
  Verification found = files.verify(context, sound);
  Store::Writer writer(store, context);
  store.require_vacant(false);  // Another writer may have come first.
  writer.set_permissions(permissions_of_cube(files.best().file->path(), manifest->segments));
  // The new folder denies the group and others whatever the old one denies them.
  std::error_code ignored;
  fs::permissions(new_path, ~fs::status(path).permissions() & (fs::perms::group_all | fs::perms::others_all),
                  fs::perm_options::remove, ignored);
  keyed::Workspace workspace(context);
  writer.commit(workspace, manifest->schema, std::move(sound), manifest->metadata);
  return found;
}

}  // namespace orefold::cube

namespace orefold {

void Cube::verify(const Config& config) const {
  const std::filesystem::path& folder = store_->folder();
  if (folder.empty()) return;
  const cube::Verification found = cube::verify(folder, config);
  if (found.damage.empty()) return;
  std::string text = message("The cube ", folder.string(), " is damaged.");
  for (const cube::Verification::Damage& damage : found.damage)
    text += message("\n", damage.file, ": ", damage.problem);
  throw FormatError(
      message(text, "\nCopy what is sound with `orefold cube verify ", folder.string(), " --salvage NEW_CUBE`."));
}

}  // namespace orefold
