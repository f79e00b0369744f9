#include "core/permissions.hpp"

#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>

namespace orefold {
namespace {

constexpr const char* access_list_name = "system.posix_acl_access";

std::string access_list_of(const std::filesystem::path& path) {
  std::string list(std::max<ssize_t>(getxattr(path.c_str(), access_list_name, nullptr, 0), 0), '\0');
  if (!list.empty())
    list.resize(std::max<ssize_t>(getxattr(path.c_str(), access_list_name, list.data(), list.size()), 0));
  return list;
}

}  // namespace

std::optional<Permissions> Permissions::of(const std::filesystem::path& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return Permissions{status.st_mode & 0777, status.st_uid, status.st_gid, access_list_of(path)};
}

void Permissions::apply_to(int descriptor) const {
  const bool has_group =
      fchown(descriptor, owner, group) == 0 || fchown(descriptor, static_cast<uid_t>(-1), group) == 0;
  if (has_group && !access_list.empty()) {
    fsetxattr(descriptor, access_list_name, access_list.data(), access_list.size(), 0);
  } else {
    fremovexattr(descriptor, access_list_name);  // The folder may have given it a list.
  }
  fchmod(descriptor, has_group ? mode : mode & (0707 | mode << 3));
}

}  // namespace orefold
