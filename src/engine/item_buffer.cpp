#include "engine/item_buffer.hpp"

#include <algorithm>

#include "core/device_copy.hpp"

namespace orefold {

void ItemBuffer::grow(Index bytes) {
  const Index capacity = std::max(bytes, capacity_ + capacity_ / 2);
  Buffer larger = budget_.allocate(capacity, "a block of output");
  copy_on(larger.place(), larger.data(), memory_.data(), bytes_);
  memory_ = std::move(larger);
  capacity_ = capacity;
}

}  // namespace orefold
