#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "core/files.hpp"
#include "engine/sink.hpp"

namespace orefold {

/// A sink that splits a ragged map's output in two: each row's number of items, and all the items in the order of the
/// rows. Until the map ends, the items wait in memory, or in a temporary file once they take much of it.
class RaggedSink final : public Sink {
 public:
  /// `lengths` receives an Index for each row.
  RaggedSink(Context& context, Index item_bytes, Sink& lengths)
      : context_(context), item_bytes_(item_bytes), lengths_(lengths) {}

  void expect(Index rows) override { lengths_.expect(rows); }
  void write(Index first_row, Index rows, const std::byte* output, Place from) override;
  void write_items(Index first_row, const std::byte* items, Index bytes, Place from) override;

  /// Gives the items to a sink after the map, as if each were a row. Returns their number.
  Index take_items(Sink& items);

 private:
  /// The items of one block.
  struct Chunk {
    Index first_row;
    Index bytes;
    Buffer memory{};
    Index file_offset = 0;  ///< This applies to a chunk without memory.
  };

  Context& context_;
  Index item_bytes_;
  Sink& lengths_;
  std::atomic<Index> announced_items_{0};  // The lengths add up to this.
  std::mutex mutex_;
  std::vector<Chunk> chunks_;
  Index memory_bytes_ = 0;
  Index file_bytes_ = 0;
  std::unique_ptr<TemporaryFile> file_;
};

}  // namespace orefold
