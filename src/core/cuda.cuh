#pragma once

// Provides what every CUDA file needs: error checks, launches and small typed arrays.

#include <cuda_runtime.h>

#include <algorithm>
#include <span>
#include <vector>

#include "core/gpu.hpp"
#include "core/memory.hpp"

namespace orefold::gpu {

inline constexpr int warp_size = 32;
inline constexpr unsigned all_lanes = 0xFFFFFFFFU;

/// Throws a DeviceError that names `action`.
void check(cudaError_t status, const char* action);

/// Waits for the work that this thread has queued.
void wait();

/// The configuration of a kernel launch.
struct Grid {
  Index blocks;  ///< At most this many have work. No more are launched than can run at once, so kernels loop.
  int threads = 256;
  Index shared_bytes = 0;
};

/// Returns the most shared memory that a thread block may ask for on the current GPU. Every GPU has at least 94 KiB.
Index most_shared_bytes();

/// Returns whether the current GPU is a Hopper. OREFOLD_GPU_INSTRUCTIONS=ampere makes it false.
bool has_hopper_instructions();

/// Enables `shared_bytes` for the kernel, and returns the number of its blocks that fill the current GPU.
int prepare_kernel(const void* kernel, int threads, Index shared_bytes);

template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), const Grid& grid, const Arguments&... arguments) {
  if (grid.blocks == 0) return;
  const int resident = prepare_kernel(reinterpret_cast<const void*>(kernel), grid.threads, grid.shared_bytes);
  const auto blocks = static_cast<unsigned>(std::min<Index>(grid.blocks, resident));
  kernel<<<blocks, grid.threads, grid.shared_bytes, cudaStreamPerThread>>>(arguments...);
  check(cudaGetLastError(), "launch a kernel");
}

/// Returns a grid for the loop `for (Index i = first_item(); i < items; i += item_step())`.
inline Grid grid_for(Index items, Index shared_bytes = 0) {
  constexpr int threads = 256;
  return {divide_up(items, threads), threads, shared_bytes};
}

__device__ inline Index first_item() {
  return Index{blockIdx.x} * blockDim.x + threadIdx.x;
}

__device__ inline Index item_step() {
  return Index{gridDim.x} * blockDim.x;
}

template <int unrolled, class Work>
__global__ void each_item(Index count, Work work) {
#pragma unroll unrolled
  for (Index item = first_item(); item < count; item += item_step()) work(item);
}

/// Calls `work(item)` on the GPU, in any order.
template <int unrolled = 4, class Work>
void for_items(Index count, const Work& work) {
  launch(each_item<unrolled, Work>, grid_for(count), count, work);
}

__device__ inline int lane() {
  return static_cast<int>(threadIdx.x % warp_size);
}

/// Does `(*counter)++` atomically. The lanes that name the same counter make a single addition.
__device__ inline Index count_up(Index* counter) {
  const unsigned peers = __match_any_sync(__activemask(), reinterpret_cast<unsigned long long>(counter));
  const int rank = __popc(peers & ((1U << lane()) - 1));
  unsigned long long first = 0;
  if (rank == 0) first = atomicAdd(reinterpret_cast<unsigned long long*>(counter), __popc(peers));
  return static_cast<Index>(__shfl_sync(peers, first, __ffs(peers) - 1)) + rank;
}

/// Asks for the line at `address` to be brought to the L2 cache.
__device__ inline void prefetch(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

/// CUDA has taken its copy of pageable memory by the time that this returns.
template <class T>
void queue_upload(T* to, std::span<const T> values) {
  check(cudaMemcpyAsync(to, values.data(), values.size_bytes(), cudaMemcpyHostToDevice, cudaStreamPerThread),
        "copy to the GPU");
}

template <class T>
Buffer to_device(Budget& budget, std::span<const T> values, std::string_view purpose) {
  Buffer buffer = budget.allocate(static_cast<Index>(values.size_bytes()), purpose);
  queue_upload(buffer.data<T>(), values);
  return buffer;
}

template <class T>
Buffer to_device(Budget& budget, const std::vector<T>& values, std::string_view purpose) {
  return to_device(budget, std::span<const T>(values), purpose);
}

/// Uploads or allocates arrays on the GPU, and keeps them for as long as it lives.
class DeviceArrays {
 public:
  explicit DeviceArrays(Budget& budget) : budget_(budget) {}

  template <class T>
  T* operator()(const std::vector<T>& list) {
    if (list.empty()) return nullptr;
    T* copy = allocate<T>(std::ssize(list));
    queue_upload(copy, std::span(list));
    return copy;
  }

  template <class T>
  T* allocate(Index count) {
    if (used_ == lists_.size()) lists_.emplace_back();
    auto& [buffer, capacity] = lists_[used_++];
    const Index bytes = count * Index{sizeof(T)};
    if (!buffer || capacity < bytes) {
      buffer = budget_.allocate(bytes, "a pass's lists");
      capacity = bytes;
    }
    return buffer.template data<T>();
  }

  /// Lets later arrays take the memory of the present ones. Work that is already queued still finds its values.
  void reuse() { used_ = 0; }

 private:
  Budget& budget_;
  std::vector<std::pair<Buffer, Index>> lists_;
  std::size_t used_ = 0;
};

template <class T>
std::vector<T> to_host(const T* values, Index count) {
  std::vector<T> result(count);
  copy(result.data(), values, count * static_cast<Index>(sizeof(T)));
  return result;
}

inline void clear(void* memory, Index bytes) {
  check(cudaMemsetAsync(memory, 0, bytes, cudaStreamPerThread), "clear GPU memory");
}

}  // namespace orefold::gpu
