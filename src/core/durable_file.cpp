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

mode_t creation_mode(const std::optional<Permissions>& permissions) {
  return permissions ? permissions->creation_mode() : 0666;
}

int create_file(const std::filesystem::path& path, const std::optional<Permissions>& permissions) {
  unlink(path.c_str());
  const int descriptor = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, creation_mode(permissions));
  check(descriptor >= 0, "make", path);
  if (permissions) permissions->apply_to(descriptor);
  return descriptor;
}

}  // namespace

DurableFile::DurableFile(std::filesystem::path path, const std::optional<Permissions>& permissions)
    : path_(std::move(path)), descriptor_(create_file(path_, permissions)) {}

DurableFile::~DurableFile() {
  close(descriptor_);
}

void DurableFile::write(Index offset, std::span<const std::byte> bytes) const {
  check(write_all(descriptor_, offset, bytes.data(), std::ssize(bytes)), "write", path_);
}

void DurableFile::flush() const {
  check(fdatasync(descriptor_) == 0, "write", path_);
}

void DurableFile::rename(const std::filesystem::path& target) {
  std::filesystem::path renamed = target;
  check(std::rename(path_.c_str(), target.c_str()) == 0, "replace", target);
  path_ = std::move(renamed);
}

void flush_folder(const std::filesystem::path& folder) {
  const int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  check(descriptor >= 0, "open", folder);
  const bool succeeded = fsync(descriptor) == 0 || errno == EINVAL || errno == ENOTSUP;
  close(descriptor);
  check(succeeded, "flush", folder);
}

bool make_folder(const std::filesystem::path& folder) {
  const bool is_new = mkdir(folder.c_str(), 0777) == 0;
  check(is_new || errno == EEXIST, "make", folder);
  if (is_new) flush_folder(folder.parent_path());
  return is_new;
}

FileLock::FileLock(const std::filesystem::path& path, std::optional<Permissions> permissions) {
  if (permissions) permissions->mode |= 0600;  // A writer must be able to open it, even if the data is read-only.
  const bool is_new = file_.emplace(path.c_str(), O_RDWR | O_CREAT | O_EXCL, creation_mode(permissions)).get() >= 0;
  if (!is_new) file_.emplace(path.c_str(), O_RDWR | O_CREAT, creation_mode(permissions));
  const int descriptor = file_->get();
  check(descriptor >= 0, "open", path);
  if (is_new && permissions) permissions->apply_to(descriptor);
  is_held_ = flock(descriptor, LOCK_EX | LOCK_NB) == 0;
  check(is_held_ || errno == EWOULDBLOCK || errno == EINTR, "lock", path);
  // The last holder may have removed the file, and a lock on that would keep nobody out.
  struct stat status{};
  is_held_ = is_held_ && fstat(descriptor, &status) == 0 && status.st_nlink > 0;
}

FileLock::~FileLock() {
  // Closing is not enough while a child that is about to exec() has the descriptor.
  if (is_held()) flock(file_->get(), LOCK_UN);
}

}  // namespace orefold
