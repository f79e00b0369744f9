#include "engine/sink.hpp"

#include <cstring>

#include "core/gpu.hpp"

namespace orefold {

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
