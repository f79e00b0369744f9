#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "data/batch_windows.hpp"
#include "data/source.hpp"

namespace orefold {

struct Stream {
  Schema schema;  ///< Of float32 or float64. If it is weighted, each batch has the weights as one more column.
  std::function<NextBatch()> open;

  /// Given for a stream that can be opened again, to yield the same rows. Any other is opened once.
  std::optional<Index> rows;

  /// What reading holds besides the batches. It counts against the memory limit, up to a quarter of that.
  Index decoder_bytes = 0;
};

/// The first pass keeps the rows in memory if they fit. If not, it writes a temporary file for later passes. A stream
/// that can be opened again gets one only if it has a decoder, and the disk has room to spare.
std::unique_ptr<Source> open_stream(Stream stream, const Budget& on_host);

}  // namespace orefold
