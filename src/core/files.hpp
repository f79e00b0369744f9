#pragma once

// Provides memory mappings, input files and temporary files to spill to.

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string>

#include "core/shared.hpp"

namespace orefold {

/// Returns whether the file exists. Unlike `std::filesystem::exists`, it does not trust what a network file system has
/// cached.
bool exists_uncached(const std::filesystem::path& path);

/// Returns the message for errno.
std::string last_error();

/// Writes all the bytes at `offset`. On failure it returns false, and leaves the cause in errno.
bool write_all(int descriptor, Index offset, const void* data, Index bytes);

/// An owned memory mapping, of a file or of anonymous memory.
class Mapping {
 public:
  Mapping() = default;

  std::byte* data() const { return memory_.get(); }
  Index size() const { return memory_.get_deleter().bytes; }

  /// Grows an empty or anonymous mapping, whose memory may move. Returns false if the system has no memory.
  bool grow_anonymous(Index bytes);

 private:
  friend class InputFile;
  friend class TemporaryFile;

  struct Unmap {
    Index bytes;
    void operator()(std::byte* memory) const noexcept;
  };

  /// On failure the mapping stays empty, and errno has the cause.
  Mapping(int descriptor, Index bytes, int protection);

  std::unique_ptr<std::byte, Unmap> memory_{nullptr, Unmap{0}};
};

/// Returns how often this process has had to wait for a disk to bring in a page.
Index major_faults() noexcept;

/// Asks the system to start reading a range of a mapped file from its disk, and does not wait.
void read_in_background(const std::byte* first, const std::byte* last) noexcept;

/// Maps a range's pages in one call, where touching them would take many faults. Throws an InputError if the file no
/// longer has that range.
void page_in(const std::byte* first, const std::byte* last);

/// Takes a range of a mapped file out of this process's memory. It is read again if it is touched. On memory that no
/// file backs, this would lose the contents.
void page_out(const std::byte* first, const std::byte* last) noexcept;

/// A file that is open for reading. Every failure is an InputError that names the file.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  const std::filesystem::path& path() const { return path_; }
  Index size() const;

  /// Returns whether the path still leads to the file that was opened.
  bool is_current() const;

  /// Maps the whole file, read-only. The mapping may outlive this object.
  Mapping map() const;

  /// Threads may read at the same time.
  void read(Index offset, void* data, Index bytes) const;
  void read_in_background(Index offset, Index bytes) const noexcept;

 private:
  [[noreturn]] void fail(const std::string& cause) const;

  std::filesystem::path path_;
  int descriptor_;
};

/// A file in TMPDIR that has no name, so that it cannot be left behind. Every failure is a StorageError.
class TemporaryFile {
 public:
  TemporaryFile();
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;
  ~TemporaryFile();

  /// Reserves this much space and returns true, if the folder is on a disk where that is at most a quarter of the free
  /// space.
  bool reserve_if_spare(Index bytes) const;

  /// Threads may write different parts at the same time.
  void write(Index offset, const void* data, Index bytes) const;
  void read(Index offset, void* data, Index bytes) const;

  /// The mapping may outlive this object.
  Mapping map(Index bytes, bool writable) const;

 private:
  [[noreturn]] void fail(const char* action) const;

  std::filesystem::path folder_;
  int descriptor_ = -1;
};

}  // namespace orefold
