#pragma once

// Copies data between ordinary host memory and a GPU. One thread copying through CUDA's own buffer reaches a sixth of
// the link's speed, so several threads each fill a pinned slot while the link drains the others.

#include <cstddef>
#include <functional>

#include "core/cuda.cuh"

namespace orefold::gpu {

/// Writes `count` items, starting with item `first`, to `slot`. Several threads call it at once.
using FillSlot = std::function<void(Index first, Index count, std::byte* slot)>;

/// This is the size of a slot, and so the limit on an item's size.
inline constexpr Index slot_bytes = Index{2} << 20;

/// Fills `to` with `items` items. Returns once they have arrived; kernels queued earlier run meanwhile.
void upload(ThreadPool& pool, Place gpu, std::byte* to, Index items, Index item_bytes, const FillSlot& fill);

}  // namespace orefold::gpu
