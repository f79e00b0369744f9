#pragma once

#include <cstddef>

#include "core/context.hpp"
#include "data/block.hpp"

namespace orefold {

/// A receiver of a map's output, which comes one block at a time, in any order and from several threads.
class Sink {
 public:
  virtual ~Sink() = default;

  /// Receives the number of rows before each map.
  virtual void expect(Index /*rows*/) {}

  virtual void write(Index first_row, Index rows, const std::byte* output, Place from) = 0;

  /// Receives the items of a block of a ragged map, unless it has none. `write` gets each row's number of items as an
  /// Index, which is -1 for a dropped row.
  virtual void write_items(Index first_row, const std::byte* items, Index bytes, Place from);
};

/// Gives a sink what a step has written for a block on this device.
void write_block(const Block& block, Place from, Sink& sink);

/// A sink that writes the output to one array. An array on a GPU takes output from that GPU only.
class ArraySink final : public Sink {
 public:
  ArraySink(Context& context, void* array, Place place, Index row_bytes)
      : context_(context), array_(static_cast<std::byte*>(array)), place_(place), row_bytes_(row_bytes) {}

  void write(Index first_row, Index rows, const std::byte* output, Place from) override;

 private:
  Context& context_;
  std::byte* array_;
  Place place_;
  Index row_bytes_;
};

}  // namespace orefold
