#pragma once

// A table of integers is a list of pieces. Each column of a piece takes only the bits that its own range needs.

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "core/fork.hpp"
#include "kernels/keyed/vectors.hpp"

namespace orefold::keyed {

/// A blob holds the words of one piece. They may be on the host, on a GPU or in a file, or in several at once.
class Blob {
 public:
  using Memory = std::shared_ptr<const Buffer>;

  /// `read` fills `bytes` bytes from a file, on any thread. A blob that has it needs no copy on the host.
  explicit Blob(Index bytes, std::function<void(Word*)> read = {}) : bytes_(bytes), read_(std::move(read)) {}

  Index bytes() const { return bytes_; }
  bool is_in_a_file() const { return static_cast<bool>(read_); }
  void read(Word* out) const { read_(out); }

  /// Returns the copy in that place, or null if there is none.
  Memory copy_at(Place place) const {
    const std::scoped_lock lock(mutex_);
    const auto found = copies_.find(place);
    return found != copies_.end() ? found->second.memory : nullptr;
  }

  /// Returns the last GPU that has a copy, or else the host.
  Place best_place() const {
    const std::scoped_lock lock(mutex_);
    return copies_.empty() ? host : copies_.rbegin()->first;
  }

  void keep(const Memory& memory, Reservation room) {
    const std::scoped_lock lock(mutex_);
    copies_.try_emplace(memory->place(), Copy{memory, std::move(room)});
  }

 private:
  struct Copy {
    Memory memory;
    Reservation room;
  };

  Index bytes_;
  std::function<void(Word*)> read_;
  mutable ForkSafeMutex mutex_;
  std::map<Place, Copy> copies_;
};

/// A piece is a group of consecutive items, stored by column. It knows each column's range, so filters can skip it.
struct Piece {
  Index size = 0;
  std::vector<Column> columns;  ///< With a blob, they have no address, and their offsets count from its start.
  std::vector<IntegerRange> ranges;
  std::shared_ptr<Blob> blob;  ///< It is null if the columns are a caller's arrays.
};

using Pieces = std::vector<Piece>;

inline Index size_of(std::span<const Piece> pieces) {
  Index size = 0;
  for (const Piece& piece : pieces) size += piece.size;
  return size;
}

/// Holds a piece's columns ready to read on one device, for as long as it lives.
struct OpenPiece {
  std::vector<Column> columns;
  Blob::Memory memory;
};

/// Gives a piece the packed columns that its ranges call for, and returns the bytes of their blob. `whole_bytes` widens
/// the fields to those that are fastest to write and read.
Index lay_out(Piece& piece, bool whole_bytes);

}  // namespace orefold::keyed
