#include <atomic>
#include <cstring>
#include <map>
#include <mutex>

#include "core/transfer.cuh"

namespace orefold::gpu {
namespace {

constexpr int max_lanes = 16;

/// Below this, pinning memory and waking threads cost more than they save.
constexpr Index staging_threshold = slot_bytes;
constexpr Index least_piece_bytes = slot_bytes / 16;

/// A pinned buffer with a stream of its own, so that waiting for the stream means that the buffer is free.
struct Slot {
  std::byte* memory = nullptr;
  cudaStream_t stream = nullptr;

  void open() {
    if (stream == nullptr) check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
    if (memory == nullptr) check(cudaHostAlloc(&memory, slot_bytes, cudaHostAllocDefault), "pin host memory");
    finish();
  }
  void start_copy(void* to, const void* from, Index bytes) const {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream), "copy memory");
  }
  void finish() const {
    if (stream != nullptr) check(cudaStreamSynchronize(stream), "copy memory");
  }
};

/// The pinned slots of one GPU. Pinning is slow, so they last as long as the process.
struct Staging {
  std::mutex mutex;
  Slot slots[max_lanes][2];
};

Staging& staging_for(Place gpu) {
  static std::mutex mutex;
  static std::map<Place, Staging> all;
  const std::scoped_lock lock(mutex);
  return all[gpu];
}

/// Calls `move(piece, slot)` for every piece, each thread alternating between its two slots.
void for_pieces(ThreadPool& pool, Place gpu, Index pieces, const std::function<void(Index, const Slot&)>& move) {
  Staging& staging = staging_for(gpu);
  const std::scoped_lock lock(staging.mutex);
  std::atomic<Index> next{0};
  pool.run(std::min(pool.threads(), max_lanes), [&](Index lane, int /*worker*/) {
    check(cudaSetDevice(gpu), "open the GPU");
    Slot* slots = staging.slots[lane];
    int turn = 0;
    for (Index piece = next++; piece < pieces; piece = next++, turn ^= 1) {
      slots[turn].open();
      move(piece, slots[turn]);
    }
    slots[0].finish();
    slots[1].finish();
  });
}

}  // namespace

void upload(ThreadPool& pool, Place gpu, std::byte* to, Index items, Index item_bytes, const FillSlot& fill) {
  if (items * item_bytes < staging_threshold) {
    std::vector<std::byte> whole(items * item_bytes);
    fill(0, items, whole.data());
    gpu::copy(to, whole.data(), std::ssize(whole));
    return;
  }
  // Every lane gets two pieces, so that it fills one while the other is on its way.
  const Index piece_bytes = std::clamp(items * item_bytes / (2 * max_lanes), least_piece_bytes, slot_bytes);
  const Index per_piece = std::max<Index>(piece_bytes / item_bytes, 1);
  for_pieces(pool, gpu, divide_up(items, per_piece), [&](Index piece, const Slot& slot) {
    const Index first = piece * per_piece;
    const Index count = std::min(per_piece, items - first);
    fill(first, count, slot.memory);
    slot.start_copy(to + first * item_bytes, slot.memory, count * item_bytes);
  });
}

void upload(ThreadPool& pool, Place gpu, void* to, const void* from, Index bytes) {
  if (bytes < staging_threshold) return copy(to, from, bytes);
  wait();  // The allocation must finish first.
  upload(pool, gpu, static_cast<std::byte*>(to), bytes, 1, [from](Index first, Index count, std::byte* slot) {
    std::memcpy(slot, static_cast<const std::byte*>(from) + first, count);
  });
}

void download(ThreadPool& pool, Place gpu, void* to, const void* from, Index bytes) {
  if (bytes < 4 * staging_threshold) return copy(to, from, bytes);
  wait();
  for_pieces(pool, gpu, divide_up(bytes, slot_bytes), [&](Index piece, const Slot& slot) {
    const Index first = piece * slot_bytes;
    const Index count = std::min(slot_bytes, bytes - first);
    slot.start_copy(slot.memory, static_cast<const std::byte*>(from) + first, count);
    slot.finish();
    std::memcpy(static_cast<std::byte*>(to) + first, slot.memory, count);
  });
}

}  // namespace orefold::gpu
