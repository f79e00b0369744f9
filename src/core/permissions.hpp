#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>
#include <string>

namespace orefold {

/// The mode, owner and access list of a file. A new file gets the permissions of the one that it replaces.
struct Permissions {
  mode_t mode;
  uid_t owner;
  gid_t group;
  std::string access_list;  ///< This is the POSIX access control list as Linux stores it, or empty.

  /// Reads a file's permissions, or returns nothing if there is no such file.
  static std::optional<Permissions> of(const std::filesystem::path& path);

  /// A file that is created with this mode is open to nobody else until `apply_to` has run.
  mode_t creation_mode() const { return mode & 0700; }

  /// Sets what the system allows. If the file must stay in another group, that group gets no more than everyone has.
  void apply_to(int descriptor) const;
};

}  // namespace orefold
