#include "engine/sink.hpp"

#include <cstring>
#include <stdexcept>

#include "core/gpu.hpp"
#include "engine/item_buffer.hpp"

namespace orefold {

void Sink::write_items(Index /*first_row*/, const std::byte* /*items*/, Index /*bytes*/, Place /*from*/) {
  throw std::logic_error("a ragged map needs a RaggedSink");
}

void write_block(const Block& block, Place from, Sink& sink) {
  sink.write(block.first_row, block.rows, block.output, from);
  if (block.items == nullptr || block.items->bytes() == 0) return;
  sink.write_items(block.first_row, block.items->data(), block.items->bytes(), from);
}

void ArraySink::write(Index first_row, Index rows, const std::byte* output, Place from) {
  std::byte* to = array_ + first_row * row_bytes_;
  const Index bytes = rows * row_bytes_;
  if (place_ != host) {
    gpu::copy(to, output, bytes);
  } else if (from != host) {
    gpu::download(context_.pool(), from, to, output, bytes);
  } else {
    std::memcpy(to, output, bytes);
  }
}

}  // namespace orefold
