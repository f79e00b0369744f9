#pragma once

#include "core/files.hpp"
#include "engine/device_group.hpp"
#include "engine/keyed/piece.hpp"

namespace orefold::keyed {

/// Returns the bytes that anything which grows must leave free, so that pieces can still be opened.
inline Index headroom_of(const Budget& budget) {
  return budget.limit() / 16;
}

/// Selects the pieces that one of several devices takes. They go by number, so that each piece keeps to one device.
struct DeviceShare {
  int member = 0;
  int members = 1;

  bool has(Index piece) const { return piece % members == member; }
};

/// A workspace gives one call the devices and memory for working on pieces. On each device, half of the memory limit
/// may keep pieces, and half is for work. Pieces that cannot be kept spill to temporary files.
class Workspace {
 public:
  /// Starts on the host. `held` returns the bytes that pieces from earlier calls take in a place.
  explicit Workspace(Context& context, std::function<Index(Place)> held = {});

  void move_to(Place place) { move_to({&place, 1}); }

  /// Moves to these devices. The first becomes the current one, and `on_each_device` uses them all.
  void move_to(std::span<const Place> places);

  int devices() const { return device_group_ ? device_group_->size() : 1; }

  /// Calls `task` for all devices at once, each with a workspace that is on it. They share this one's pieces.
  void on_each_device(const std::function<void(Workspace&, DeviceShare)>& task);

  Context& context() const { return context_; }
  Place place() const { return place_; }
  Vectors& vectors() const { return place_ == host ? *on_host_ : *on_gpu_; }
  Budget& budget() const { return context_.budget(place_); }

  /// Returns the bytes that one round may allocate.
  Index work_bytes() const { return std::min(work_bytes_at(place_), most_work_bytes_); }

  /// Compresses columns that are on the current device. Tasks of `vectors()` may call it.
  Piece make_piece(Vectors& vectors, std::span<const Values> columns, Index size, bool whole_bytes = false);

  /// Makes a piece readable in a place. Several threads may open pieces on the host, but only the calling one on a GPU.
  OpenPiece open(const Piece& piece, Place place);

  /// Opens the pieces of a share on the current device, as tasks of `vectors()`. The task also gets a piece's number.
  void open_each(std::span<const Piece> pieces, DeviceShare share,
                 const std::function<void(Index, const OpenPiece&, Vectors&)>& task);

 private:
  /// Tracks the memory in one place that new pieces may still take, and what those of earlier calls hold.
  struct PieceQuota {
    Budget room;
    Reservation earlier;
  };

  /// Holds the quotas and the spill file, which the workspaces of all devices share.
  struct Storage {
    std::mutex mutex;
    std::map<Place, PieceQuota> quotas;
    std::shared_ptr<TemporaryFile> file;
    Index file_bytes = 0;
    Index spilled_bytes = 0;
  };

  Workspace(const Workspace& whole, int member);

  Index work_bytes_at(Place place) const;
  void add_quota(Place place);
  bool keep_if_room(Blob& blob, const Blob::Memory& memory);
  Blob::Memory fetch(Blob& blob, Place place);
  Blob::Memory to_host(const Buffer& on_gpu, Index bytes);
  std::shared_ptr<Blob> store(Blob::Memory memory, Index bytes);
  std::shared_ptr<Blob> spill(const Buffer& memory, Index bytes);

  Context& context_;
  std::function<Index(Place)> held_;
  Place place_ = host;
  std::unique_ptr<Vectors> on_host_;
  std::unique_ptr<Vectors> on_gpu_;
  std::shared_ptr<Storage> storage_ = std::make_shared<Storage>();
  std::unique_ptr<DeviceGroup> device_group_;
  Index most_work_bytes_ = INT64_MAX;
};

}  // namespace orefold::keyed
