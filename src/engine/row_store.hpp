#pragma once

#include <memory>
#include <optional>

#include "core/context.hpp"
#include "core/files.hpp"

namespace orefold {

/// A record of a fixed size for each row, for work on one device. The records are in that device's memory if they fit,
/// else in the host's, else in a temporary file. Threads may use different rows at the same time.
class RowStore {
 public:
  RowStore(Context& context, Place place, Index rows, Index row_bytes);

  /// Returns a store in the device's own memory, or nothing if that cannot be spared.
  static std::optional<RowStore> resident_if_spare(Context& context, Place place, Index rows, Index row_bytes);

  Index row_bytes() const { return row_bytes_; }
  bool is_resident() const { return memory_ && memory_.place() == place_; }

  /// Returns the scratch memory that a row needs on the device, for `address` and `load`.
  Index scratch_bytes() const { return is_resident() ? 0 : row_bytes_; }

  /// Returns where the device may write rows for `store`: in the store itself if it is resident, or else `scratch`.
  std::byte* address(Index first, std::byte* scratch) const {
    return is_resident() ? memory_.data() + first * row_bytes_ : scratch;
  }

  /// Returns the same address, and first brings the rows there.
  std::byte* load(Index first, Index count, std::byte* scratch) const;

  /// Keeps the rows that the device has written at `address`.
  void store(Index first, Index count, const std::byte* address) const;

  /// Copies rows from the memory of any place.
  void write(Index first, Index count, const std::byte* rows, Place from) const;
  void read_to_host(Index first, Index count, std::byte* out) const;

  /// Moves resident records out of the device's memory.
  void spill();

 private:
  RowStore(Context& context, Place place, Index rows, Index row_bytes, Buffer memory)
      : context_(&context), place_(place), rows_(rows), row_bytes_(row_bytes), memory_(std::move(memory)) {}

  /// Returns an empty store of the same size, outside the device's memory.
  RowStore spilled() const;

  Context* context_;
  Place place_;
  Index rows_;
  Index row_bytes_;
  Buffer memory_;
  std::unique_ptr<TemporaryFile> file_;
};

}  // namespace orefold
