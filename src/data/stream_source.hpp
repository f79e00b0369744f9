#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "data/batch_windows.hpp"
#include "data/source.hpp"

namespace orefold {

/// The description of a stream of batches, from which `open_stream` makes a source.
struct Stream {
  Schema schema;  ///< Its type is float32 or float64. If it is weighted, each batch has the weights as one more column.
  std::function<NextBatch()> open;

  /// This is set for a stream that can be opened again, to yield the same rows. Any other is opened once.
  std::optional<Index> rows;

  /// Reading holds this much besides the batches. It counts against the memory limit, up to a quarter of that.
  Index decoder_bytes = 0;
};

/// Opens a stream as a source. The first pass keeps the rows in memory if they fit. If not, it writes a temporary file
/// for later passes. A stream that can be opened again gets one only if it has a decoder, and the disk has room to
/// spare.
std::unique_ptr<Source> open_stream(Stream stream, const Budget& on_host);

}  // namespace orefold
