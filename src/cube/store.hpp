#pragma once

// A cube is stored in memory, or in a folder of segment files with a manifest that is replaced by rename.

#include <atomic>
#include <filesystem>

#include "core/durable_file.hpp"
#include "cube/snapshot.hpp"

namespace orefold::cube {

/// A store holds a cube's current snapshot, and keeps it in step with the cube's folder if there is one.
class Store {
 public:
  /// A writer holds the store's write lock. While it lives, no other thread or process may change the store.
  class Writer {
   public:
    /// Waits for its turn, and lets the caller cancel meanwhile. It makes the folder if there is none. Then it reads
    /// the manifest afresh, so that `latest` has every commit. It refuses a folder whose manifest is lost or damaged.
    Writer(Store& store, Context& context);
    Writer(const Writer&) = delete;
    Writer& operator=(const Writer&) = delete;

    /// Updates the manifest's copy, and removes the files that the manifest does not name, whether they are its own or
    /// a crashed writer's.
    ~Writer();

    /// Commits a new snapshot. If it throws, the cube is as it was. Once it returns, the change survives a crash,
    /// unless a warning said that the disk did not confirm it.
    void commit(keyed::Workspace& workspace, const Schema& schema, std::vector<SharedSegment> segments,
                const Metadata& metadata);

    /// Gives a new cube the permissions of the one that it is made from.
    void set_permissions(std::optional<Permissions> permissions) { permissions_ = std::move(permissions); }

   private:
    /// A commit is unconfirmed if the folder could not be flushed after it.
    enum class State : std::uint8_t { unchanged, unconfirmed, durable };

    struct EndTurn {
      void operator()(Store* store) const noexcept { store->writing_process_ = 0; }
    };

    void read_manifest();
    bool is_stored(Context& context, const Schema& schema, const SharedSegment& segment) const;
    void update_copy() const;
    void remove_leftovers() const;

    Store& store_;
    std::unique_ptr<Store, EndTurn> turn_;
    bool made_folder_ = false;
    std::optional<FileLock> lock_;
    std::optional<Permissions> permissions_;
    Bytes manifest_;  // It is empty until the folder holds a cube.
    std::vector<Word> segments_;
    State state_ = State::unchanged;
  };

  /// An empty path is for a cube in memory.
  explicit Store(const std::filesystem::path& folder);

  const std::filesystem::path& folder() const { return folder_; }

  /// Returns the current snapshot, after reading what another process has committed since the last call.
  SharedSnapshot latest();

  /// Throws an InputError unless the folder is absent, is empty, or with `may_replace` holds a cube. The files of a
  /// first build that was killed do not count.
  void require_vacant(bool may_replace) const;

  bool is_same_folder(const Store& other) const;

 private:
  SharedSnapshot load(std::span<const std::byte> manifest) const;

  std::filesystem::path folder_;
  std::atomic<pid_t> writing_process_ =
      0;  // Unlike a mutex, it does not make a forked child wait for its parent's thread.
  ForkSafeMutex mutex_;
  SharedSnapshot snapshot_;
  Bytes snapshot_manifest_;              // The snapshot was made from these bytes.
  std::unique_ptr<InputFile> manifest_;  // It stays open, so that no later manifest can have its identity.
};

}  // namespace orefold::cube
