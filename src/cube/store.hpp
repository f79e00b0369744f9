#pragma once

// A cube's current snapshot, in memory or in a folder of segment files with a manifest that is replaced by rename.

#include <filesystem>

#include "core/durable_file.hpp"
#include "cube/snapshot.hpp"

namespace orefold::cube {

class Store {
 public:
  /// The only one that may change the store while it lives, among threads and processes alike.
  class Writer {
   public:
    /// Waits for its turn, and lets the caller cancel meanwhile. It makes the folder if there is none.
    Writer(Store& store, Context& context);
    Writer(const Writer&) = delete;
    Writer& operator=(const Writer&) = delete;

    /// Removes the files that no manifest names, whether they are its own or a crashed writer's.
    ~Writer();

    /// Once it returns, the change survives a crash.
    void commit(keyed::Workspace& workspace, const Schema& schema, std::vector<SharedSegment> segments,
                const Bookmarks& bookmarks);

   private:
    Store& store_;
    std::unique_lock<std::mutex> turn_;
    bool made_folder_ = false;
    std::optional<FileLock> lock_;
  };

  /// An empty path is for a cube in memory.
  explicit Store(const std::filesystem::path& folder);

  const std::filesystem::path& folder() const { return folder_; }

  /// Reads what another process has committed since the last call.
  SharedSnapshot latest();

  /// Throws an InputError unless the folder is absent, is empty, or with `may_replace` holds a cube.
  void require_vacant(bool may_replace) const;

  bool is_same_folder(const Store& other) const;

 private:
  SharedSnapshot load(const InputFile& manifest) const;

  std::filesystem::path folder_;
  std::mutex writer_mutex_;
  std::mutex mutex_;
  SharedSnapshot snapshot_;
  std::unique_ptr<InputFile> manifest_;  // Kept open, so that no later manifest can have its identity.
};

}  // namespace orefold::cube
