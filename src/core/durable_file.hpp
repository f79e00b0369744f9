#pragma once

// Files that must survive a crash, and a lock among processes. A failure is a StorageError that names the file.

#include <span>

#include "core/files.hpp"

namespace orefold {

/// Starts empty.
class DurableFile {
 public:
  explicit DurableFile(std::filesystem::path path);
  DurableFile(const DurableFile&) = delete;
  DurableFile& operator=(const DurableFile&) = delete;
  ~DurableFile();

  /// Threads may write different parts at the same time.
  void write(Index offset, std::span<const std::byte> bytes) const;

  /// Returns once the contents are on the disk.
  void flush() const;

  /// Renames it within its folder, once the folder's other names are on the disk, and returns once the new one is.
  void replace(const std::filesystem::path& target) const;

 private:
  std::filesystem::path path_;
  int descriptor_;
};

/// Returns whether it had to.
bool make_folder(const std::filesystem::path& folder);

/// One attempt at an exclusive lock. It ends with this object, or with the process.
class FileLock {
 public:
  explicit FileLock(const std::filesystem::path& path);
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

  bool is_held() const { return is_held_; }

 private:
  int descriptor_;
  bool is_held_;
};

}  // namespace orefold
