#pragma once

#include "core/files.hpp"
#include "engine/keyed/piece.hpp"

namespace orefold::keyed {

/// What anything that grows must leave free, so that pieces can still be opened.
inline Index headroom_of(const Budget& budget) {
  return budget.limit() / 16;
}

/// Where one call works on pieces. On each device, half of the memory limit may keep pieces, and half is for work.
/// Pieces that cannot be kept go to temporary files.
class Workspace {
 public:
  /// Starts on the host. `held` tells the bytes that pieces from earlier calls take in a place.
  explicit Workspace(Context& context, std::function<Index(Place)> held = {});

  void move_to(Place place);

  Context& context() const { return context_; }
  Place place() const { return place_; }
  Vectors& vectors() const { return place_ == host ? *on_host_ : *on_gpu_; }
  Budget& budget() const { return context_.budget(place_); }

  /// What one round of work may allocate.
  Index work_bytes() const;

  /// Compresses columns that are on the current device. Tasks of `vectors()` may call it.
  Piece make_piece(Vectors& vectors, std::span<const Values> columns, Index size, bool whole_bytes = false);

  /// Several threads may open pieces on the host, and only the calling one on a GPU.
  OpenPiece open(const Piece& piece, Place place);

 private:
  struct Shelf {
    Budget room;
    Reservation earlier;
  };

  void add_shelf(Place place);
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
  std::map<Place, Shelf> shelves_;

  std::mutex mutex_;
  std::shared_ptr<TemporaryFile> file_;
  Index file_bytes_ = 0;
  Index spilled_bytes_ = 0;
};

}  // namespace orefold::keyed
