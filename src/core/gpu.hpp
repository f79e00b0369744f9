#pragma once

// Wraps the CUDA runtime for files that are compiled without it. Work is queued on the calling thread's own stream.

#include <string>
#include <vector>

#include "core/shared.hpp"
#include "core/thread_pool.hpp"
#include "orefold/matrix.hpp"

namespace orefold::gpu {

/// The properties of one GPU.
struct Description {
  std::string name;
  Index memory = 0;
  int capability = 0;  ///< This is 90 for compute capability 9.0.
};

/// Counts the GPUs without opening one. Throws a DeviceError that says why, if there is none.
int count();

/// Lists the GPUs in CUDA's order, and opens one. Throws a DeviceError that says why, if none is usable.
std::vector<Description> describe_all();

/// A guard that makes a GPU current on this thread while it lives. It throws a DeviceError if that GPU is not usable.
class DeviceGuard {
 public:
  explicit DeviceGuard(Place gpu);
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;
  ~DeviceGuard();  // NOLINT(performance-trivially-destructible): only without CUDA.

 private:
  [[maybe_unused]] Place previous_ = 0;
};

Index free_memory(Place gpu);

/// Returns null if the GPU has too little free memory.
void* allocate(Place gpu, Index bytes);
void release(Place gpu, void* memory) noexcept;

/// Waits for all work on the GPU, including that of other libraries. Call it when memory changes hands.
void wait_for_all(Place gpu) noexcept;

/// Copies in any direction, and returns when the bytes have arrived.
void copy(void* to, const void* from, Index bytes);

/// Copies from ordinary host memory to a GPU, with the pool's threads if that is faster.
void upload(ThreadPool& pool, Place gpu, void* to, const void* from, Index bytes);

/// Copies from a GPU to ordinary host memory, with the pool's threads if that is faster.
void download(ThreadPool& pool, Place gpu, void* to, const void* from, Index bytes);

}  // namespace orefold::gpu
