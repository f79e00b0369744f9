#include "engine/item_buffer.hpp"

#include <algorithm>
#include <cstring>

#include "core/gpu.hpp"

namespace orefold {

void ItemBuffer::grow(Index bytes) {
  const Index capacity = std::max(bytes, capacity_ + capacity_ / 2);
  Buffer larger = budget_.allocate(capacity, "a block of output");
  if (bytes_ > 0 && larger.place() == host) std::memcpy(larger.data(), memory_.data(), bytes_);
  if (bytes_ > 0 && larger.place() != host) gpu::copy(larger.data(), memory_.data(), bytes_);
  memory_ = std::move(larger);
  capacity_ = capacity;
}

}  // namespace orefold
