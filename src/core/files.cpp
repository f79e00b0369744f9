#include "core/files.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "core/message.hpp"
#include "orefold/error.hpp"

namespace orefold {
namespace {

/// On failure it returns false, and leaves the cause in errno, or 0 if the file ended.
bool read_all(int descriptor, Index offset, void* data, Index bytes) {
  for (Index done = 0; done < bytes;) {
    errno = 0;
    const Index count = pread(descriptor, static_cast<std::byte*>(data) + done, bytes - done, offset + done);
    if (count <= 0 && errno != EINTR) return false;
    done += std::max<Index>(count, 0);
  }
  return true;
}

int advise(const std::byte* first, const std::byte* last, int advice) {
  static const auto page = static_cast<std::uintptr_t>(sysconf(_SC_PAGESIZE));
  if (first >= last) return 0;
  first -= reinterpret_cast<std::uintptr_t>(first) % page;
  return madvise(const_cast<std::byte*>(first), last - first, advice);
}

/// NFS may answer stat() from its cache, but asks the server when a file is opened.
bool stat_afresh(const std::filesystem::path& path, struct stat& status) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return errno != ENOENT && stat(path.c_str(), &status) == 0;
  const bool succeeded = fstat(descriptor, &status) == 0;
  close(descriptor);
  return succeeded;
}

}  // namespace

bool exists_uncached(const std::filesystem::path& path) {
  struct stat status{};
  return stat_afresh(path, status);
}

std::string last_error() {
  return std::generic_category().message(errno);
}

bool write_all(int descriptor, Index offset, const void* data, Index bytes) {
  for (Index done = 0; done < bytes;) {
    const Index written = pwrite(descriptor, static_cast<const std::byte*>(data) + done, bytes - done, offset + done);
    if (written < 0 && errno != EINTR) return false;
    done += std::max<Index>(written, 0);
  }
  return true;
}

void Mapping::Unmap::operator()(std::byte* memory) const noexcept {
  munmap(memory, bytes);
}

Mapping::Mapping(int descriptor, Index bytes, int protection) {
  const int flags = descriptor >= 0 ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS;
  void* memory = mmap(nullptr, bytes, protection, flags, descriptor, 0);
  if (memory != MAP_FAILED) memory_ = {static_cast<std::byte*>(memory), Unmap{bytes}};
}

bool Mapping::grow_anonymous(Index bytes) {
  if (bytes <= size()) return true;
  if (data() == nullptr) {
    *this = Mapping(-1, bytes, PROT_READ | PROT_WRITE);
    if (data() != nullptr) madvise(data(), bytes, MADV_HUGEPAGE);
    return data() != nullptr;
  }
  void* moved = mremap(data(), size(), bytes, MREMAP_MAYMOVE);
  if (moved == MAP_FAILED) return false;
  std::ignore = memory_.release();
  memory_ = {static_cast<std::byte*>(moved), Unmap{bytes}};
  return true;
}

Index major_faults() noexcept {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_majflt;
}

void read_in_background(const std::byte* first, const std::byte* last) noexcept {
  // Linux reads at most the disk's read-ahead for one call, and that is at least this much.
  constexpr Index piece = 128 << 10;
  for (Index done = 0; done < last - first; done += piece) {
    advise(first + done, first + std::min<Index>(done + piece, last - first), MADV_WILLNEED);
  }
}

// Mapping beats `pread` when the system caches the file in large pieces, and loses when it caches 4 KiB pieces.
void page_in(const std::byte* first, const std::byte* last) {
  constexpr int populate_read = 22;  // This is MADV_POPULATE_READ. Linux before 5.14 refuses it, and takes the faults.
  constexpr Index one_fault = 64 << 10;
  if (last - first > one_fault && advise(first, last, populate_read) != 0 && errno == EFAULT) {
    throw InputError("A mapped file was cut short, or its disk failed, while it was being read.");
  }
}

void page_out(const std::byte* first, const std::byte* last) noexcept {
  advise(first, last, MADV_DONTNEED);
}

InputFile::InputFile(std::filesystem::path path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) fail(last_error());
}

InputFile::~InputFile() {
  close(descriptor_);
}

Index InputFile::size() const {
  struct stat status{};
  if (fstat(descriptor_, &status) != 0) fail(last_error());
  if (!S_ISREG(status.st_mode)) fail("it is not a regular file");
  return status.st_size;
}

bool InputFile::is_current() const {
  struct stat ours{};
  struct stat named{};
  return fstat(descriptor_, &ours) == 0 && stat_afresh(path_, named) && ours.st_ino == named.st_ino &&
         ours.st_dev == named.st_dev;
}

Mapping InputFile::map() const {
  const Index bytes = size();
  if (bytes == 0) return {};
  Mapping mapping(descriptor_, bytes, PROT_READ);
  if (mapping.data() == nullptr) fail(last_error());
  return mapping;
}

void InputFile::read(Index offset, void* data, Index bytes) const {
  if (!read_all(descriptor_, offset, data, bytes)) fail(errno == 0 ? "it was cut short" : last_error());
}

void InputFile::read_in_background(Index offset, Index bytes) const noexcept {
  posix_fadvise(descriptor_, offset, bytes, POSIX_FADV_WILLNEED);
}

void InputFile::fail(const std::string& cause) const {
  throw InputError(message(path_.string(), " cannot be read: ", cause, "."));
}

TemporaryFile::TemporaryFile() {
  const char* named = std::getenv("TMPDIR");
  folder_ = named != nullptr && *named != '\0' ? named : "/tmp";
  std::string name = folder_ / "orefold-XXXXXX";
  descriptor_ = mkostemp(name.data(), O_CLOEXEC);
  if (descriptor_ < 0) fail("make");
  unlink(name.c_str());
}

TemporaryFile::~TemporaryFile() {
  close(descriptor_);
}

bool TemporaryFile::reserve_if_spare(Index bytes) const {
  struct statfs disk{};
  if (fstatfs(descriptor_, &disk) != 0 || disk.f_type == TMPFS_MAGIC) return false;
  if (bytes > static_cast<Index>(disk.f_bavail) / 4 * disk.f_bsize) return false;
  return fallocate(descriptor_, 0, 0, bytes) == 0;
}

void TemporaryFile::write(Index offset, const void* data, Index bytes) const {
  if (!write_all(descriptor_, offset, data, bytes)) fail("write");
}

void TemporaryFile::read(Index offset, void* data, Index bytes) const {
  if (!read_all(descriptor_, offset, data, bytes)) fail("read");
}

Mapping TemporaryFile::map(Index bytes, bool writable) const {
  if (bytes == 0) return {};
  Mapping mapping(descriptor_, bytes, writable ? PROT_READ | PROT_WRITE : PROT_READ);
  if (mapping.data() == nullptr) fail("map");
  return mapping;
}

void TemporaryFile::fail(const char* action) const {
  throw StorageError(message("Could not ", action, " a temporary file in ", folder_.string(),
                             " for what exceeds the memory limit: ", last_error(),
                             ". Free some space there, set TMPDIR to another folder, or raise memory_limit."));
}

}  // namespace orefold
