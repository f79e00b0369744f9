#pragma once

// Provides files that survive a crash, and a lock among processes. A failure is a StorageError that names the file.

#include <span>

#include "core/files.hpp"
#include "core/fork.hpp"
#include "core/permissions.hpp"

namespace orefold {

/// A new file that can be flushed to disk and renamed. An earlier file of that name is unlinked, so whoever has that
/// one open sees no change.
class DurableFile {
 public:
  /// Without `permissions`, the file gets those of any new file.
  DurableFile(std::filesystem::path path, const std::optional<Permissions>& permissions);
  DurableFile(const DurableFile&) = delete;
  DurableFile& operator=(const DurableFile&) = delete;
  ~DurableFile();

  /// Threads may write different parts at the same time.
  void write(Index offset, std::span<const std::byte> bytes) const;

  /// Returns once the contents are on the disk.
  void flush() const;

  /// The new name survives a crash only after `flush_folder`.
  void rename(const std::filesystem::path& target);

 private:
  std::filesystem::path path_;
  int descriptor_;
};

/// Returns once the folder's names are on the disk, or at once if its file system has no such operation.
void flush_folder(const std::filesystem::path& folder);

/// Creates the folder unless it exists, and returns whether it did.
bool make_folder(const std::filesystem::path& folder);

/// An exclusive lock on a file, which is tried once. It ends with this object, or with the process. A forked child does
/// not hold it.
class FileLock {
 public:
  /// The permissions apply only if the file has to be created.
  FileLock(const std::filesystem::path& path, std::optional<Permissions> permissions);
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

  bool is_held() const { return is_held_ && file_->get() >= 0; }

 private:
  std::optional<UninheritedDescriptor> file_;
  bool is_held_ = false;
};

}  // namespace orefold
