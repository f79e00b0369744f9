#include "core/durable_file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "core/message.hpp"
#include "orefold/error.hpp"

namespace orefold {
namespace {

void check(bool succeeded, const char* action, const std::filesystem::path& path) {
  if (succeeded) return;
  const bool is_full = errno == ENOSPC || errno == EDQUOT || errno == EFBIG;
  throw StorageError(message("Could not ", action, " ", path.string(), ": ", last_error(), ".",
                             is_full ? " Free some space there, and try again." : ""));
}

int open_file(const std::filesystem::path& path, int flags) {
  const int descriptor = open(path.c_str(), flags | O_CLOEXEC, 0666);
  check(descriptor >= 0, "open", path);
  return descriptor;
}

void flush_folder(const std::filesystem::path& folder) {
  const int descriptor = open_file(folder, O_RDONLY | O_DIRECTORY);
  const bool succeeded = fsync(descriptor) == 0;
  close(descriptor);
  check(succeeded, "flush", folder);
}

}  // namespace

DurableFile::DurableFile(std::filesystem::path path)
    : path_(std::move(path)), descriptor_(open_file(path_, O_WRONLY | O_CREAT | O_TRUNC)) {}

DurableFile::~DurableFile() {
  close(descriptor_);
}

void DurableFile::write(Index offset, std::span<const std::byte> bytes) const {
  check(write_all(descriptor_, offset, bytes.data(), std::ssize(bytes)), "write", path_);
}

void DurableFile::flush() const {
  check(fdatasync(descriptor_) == 0, "write", path_);
}

void DurableFile::replace(const std::filesystem::path& target) const {
  flush_folder(path_.parent_path());
  check(std::rename(path_.c_str(), target.c_str()) == 0, "replace", target);
  flush_folder(path_.parent_path());
}

bool make_folder(const std::filesystem::path& folder) {
  const bool is_new = mkdir(folder.c_str(), 0777) == 0;
  check(is_new || errno == EEXIST, "make", folder);
  if (is_new) flush_folder(folder.parent_path());
  return is_new;
}

FileLock::FileLock(const std::filesystem::path& path)
    : descriptor_(open_file(path, O_RDWR | O_CREAT)), is_held_(flock(descriptor_, LOCK_EX | LOCK_NB) == 0) {
  if (!is_held_ && errno != EWOULDBLOCK && errno != EINTR) {
    close(descriptor_);
    check(false, "lock", path);
  }
  // The last holder may have removed the file, and a lock on that would keep nobody out.
  struct stat status{};
  is_held_ = is_held_ && fstat(descriptor_, &status) == 0 && status.st_nlink > 0;
}

FileLock::~FileLock() {
  flock(descriptor_, LOCK_UN);  // Closing is not enough while a forked child has the descriptor.
  close(descriptor_);
}

}  // namespace orefold
