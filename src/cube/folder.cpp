#include "cube/folder.hpp"

#include "core/message.hpp"
#include "cube/segment_file.hpp"

namespace orefold::cube {

namespace fs = std::filesystem;

bool is_segment_name(const fs::path& name) {
  return name.extension() == ".segment" && name.string().find_first_not_of("0123456789abcdef") == 16;
}

std::vector<fs::path> names_in(const fs::path& folder) {
  std::vector<fs::path> names;
  std::error_code error;
  for (fs::directory_iterator next(folder, error); !error && next != fs::directory_iterator(); next.increment(error)) {
    names.push_back(next->path().filename());
  }
  std::ranges::sort(names);
  return names;
}

Bytes read_manifest_bytes(const InputFile& file) {
  Bytes bytes(std::min(file.size(), max_manifest_bytes));
  file.read(0, bytes.data(), std::ssize(bytes));
  return bytes;
}

bool has_lost_manifest(const fs::path& folder) {
  // A first build may be under way, so the files are looked for in the order in which it would make and rename them.
  const bool was_committed =
      std::ranges::any_of(names_in(folder), is_segment_name) && !exists_uncached(folder / first_manifest_name);
  return (was_committed || exists_uncached(folder / manifest_copy_name)) && !exists_uncached(folder / manifest_name);
}

std::string salvage_advice(const fs::path& folder) {
  return message(folder.string(),
                 " holds a cube whose manifest is lost or damaged. Recover its rows with `orefold cube verify ",
                 folder.string(), " --salvage NEW_CUBE`, or delete the folder.");
}

void require_manifest(const fs::path& folder) {
  if (exists_uncached(folder / manifest_name)) return;
  if (!exists_uncached(folder)) throw InputError(message(folder.string(), ": No such file or directory."));
  if (has_lost_manifest(folder)) throw FormatError(salvage_advice(folder));
  throw FormatError(message(folder.string(), " is not a cube: it is not a folder with a manifest."));
}

std::optional<Permissions> permissions_of_cube(const fs::path& manifest, std::span<const Word> segments) {
  std::optional<Permissions> permissions = Permissions::of(manifest);
  if (!permissions) return std::nullopt;
  std::error_code unknown;  // The status of a missing file has every permission.
  for (const Word id : segments) {
    permissions->mode &=
        static_cast<mode_t>(fs::status(manifest.parent_path() / segment_name(id), unknown).permissions());
  }
  return permissions;
}

}  // namespace orefold::cube
