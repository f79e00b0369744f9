#pragma once

#include "core/memory.hpp"

namespace orefold {

/// The items of one block in a ragged map, on the step's device. The step appends them in the order of the rows.
class ItemBuffer {
 public:
  explicit ItemBuffer(Budget& budget) : budget_(budget) {}

  /// Returns room for `count` more items, which lasts until the next call.
  template <class Item>
  Item* append(Index count) {
    return reinterpret_cast<Item*>(append_bytes(count * Index{sizeof(Item)}));
  }

  const std::byte* data() const { return memory_.data(); }
  Index bytes() const { return bytes_; }
  void clear() { bytes_ = 0; }

 private:
  std::byte* append_bytes(Index bytes) {
    if (bytes_ + bytes > capacity_) grow(bytes_ + bytes);
    return memory_.data() + std::exchange(bytes_, bytes_ + bytes);
  }

  void grow(Index bytes);

  Budget& budget_;
  Buffer memory_;
  Index bytes_ = 0;
  Index capacity_ = 0;
};

}  // namespace orefold
