#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <map>
#include <mutex>
#include <set>

#include "core/cuda.cuh"
#include "core/message.hpp"
#include "orefold/error.hpp"

namespace orefold::gpu {
namespace {

constexpr int oldest_major_version = 8;

/// The memory pool keeps freed memory up to this size, because taking it from the driver costs as much as a pass.
constexpr std::uint64_t retained_bytes = std::uint64_t{2} << 30;

std::atomic<pid_t> cuda_process{0};

bool is_forked_child() {
  const pid_t owner = cuda_process;
  return owner != 0 && owner != getpid();
}

Place current_gpu() {
  Place gpu = 0;
  check(cudaGetDevice(&gpu), "query the GPU");
  return gpu;
}

int attribute(cudaDeviceAttr name, Place gpu) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, name, gpu), "query the GPU");
  return value;
}

__global__ void empty_kernel() {}

/// This fails if the build has no machine code for the GPU, and the driver cannot compile its PTX. The GPU must be the
/// current one.
cudaError_t load_a_kernel(Place gpu) {
  static std::mutex mutex;
  static std::set<Place> loaded;
  const std::scoped_lock lock(mutex);
  if (loaded.contains(gpu)) return cudaSuccess;
  cudaFuncAttributes attributes{};
  const cudaError_t status = cudaFuncGetAttributes(&attributes, empty_kernel);
  if (status == cudaSuccess) loaded.insert(gpu);
  return status;
}

/// This stops at the first GPU that is usable, because opening one takes some of its memory.
void require_a_usable_gpu() {
  for (Place gpu = 0;; ++gpu) {
    try {
      const DeviceGuard selection(gpu);
      return;
    } catch (const DeviceError&) {
      if (gpu + 1 >= count()) throw;
    }
  }
}

cudaMemPool_t memory_pool(Place gpu) {
  static std::mutex mutex;
  static std::map<Place, cudaMemPool_t> pools;
  const std::scoped_lock lock(mutex);
  cudaMemPool_t& pool = pools[gpu];
  if (pool == nullptr) {
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location = {cudaMemLocationTypeDevice, gpu};
    check(cudaMemPoolCreate(&pool, &properties), "create a memory pool");
    std::uint64_t threshold = retained_bytes;
    check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &threshold), "set up a memory pool");
    // Otherwise one thread could be handed memory that another's kernels are still using, and have to wait for them.
    int never = 0;
    check(cudaMemPoolSetAttribute(pool, cudaMemPoolReuseAllowInternalDependencies, &never), "set up a memory pool");
  }
  return pool;
}

/// Runs clean-up on a GPU and ignores failures, which have no remedy: the process may be exiting, or be a forked child.
template <class Action>
void quietly_on(Place gpu, Action action) noexcept {
  int previous = 0;
  if (is_forked_child() || cudaGetDevice(&previous) != cudaSuccess) return;
  cudaSetDevice(gpu);
  action();
  cudaSetDevice(previous);
  cudaGetLastError();
}

}  // namespace

void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();
  throw DeviceError(message("CUDA could not ", action, ": ", cudaGetErrorString(status), "."));
}

void wait() {
  check(cudaStreamSynchronize(cudaStreamPerThread), "finish its work");
}

Index most_shared_bytes() {
  constexpr Index static_share = 5 << 10;
  return attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, current_gpu()) - static_share;
}

bool has_hopper_instructions() {
  const char* cap = std::getenv("OREFOLD_GPU_INSTRUCTIONS");
  const std::string_view name = cap == nullptr || *cap == '\0' ? "hopper" : cap;
  if (name != "hopper" && name != "ampere") {
    throw InputError(message("OREFOLD_GPU_INSTRUCTIONS must be ampere or hopper, not '", name, "'."));
  }
  return name == "hopper" && attribute(cudaDevAttrComputeCapabilityMajor, current_gpu()) == 9;
}

int prepare_kernel(const void* kernel, int threads, Index shared_bytes) {
  if (shared_bytes > 0) {
    // The limit is always the same, because another thread may be about to launch this kernel with other sizes.
    const auto shared_limit = static_cast<int>(most_shared_bytes());
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_limit), "load a kernel");
  }
  int per_multiprocessor = 0;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&per_multiprocessor, kernel, threads, shared_bytes),
        "size a kernel");
  return per_multiprocessor * attribute(cudaDevAttrMultiProcessorCount, current_gpu());
}

int count() {
  int gpus = 0;
  const cudaError_t status = is_forked_child() ? cudaErrorInitializationError : cudaGetDeviceCount(&gpus);
  if (status == cudaErrorInitializationError) {
    throw DeviceError(
        "CUDA cannot start in a process that was forked after its parent used the GPU. "
        "Start workers with the 'spawn' method, or use the CPU.");
  }
  if (status == cudaErrorInsufficientDriver) {
    throw DeviceError(message("No NVIDIA driver for CUDA ", CUDART_VERSION / 1000, " or later is installed."));
  }
  check(status, "find a GPU");
  cuda_process = getpid();
  return gpus;
}

std::vector<Description> describe_all() {
  std::vector<Description> gpus(count());
  require_a_usable_gpu();
  for (Place gpu = 0; gpu < std::ssize(gpus); ++gpu) {
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, gpu), "query the GPU");
    gpus[gpu] = {properties.name, static_cast<Index>(properties.totalGlobalMem),
                 properties.major * 10 + properties.minor};
  }
  return gpus;
}

DeviceGuard::DeviceGuard(Place gpu) {
  if (const int gpus = count(); gpu >= gpus) {
    throw DeviceError(message("There is no GPU cuda:", gpu, ": CUDA sees ", gpus, ", numbered from 0."));
  }
  if (attribute(cudaDevAttrComputeCapabilityMajor, gpu) < oldest_major_version) {
    throw DeviceError(message("cuda:", gpu, " is too old: Orefold needs compute capability 8.0 (Ampere) or later."));
  }
  check(cudaGetDevice(&previous_), "query the GPU");
  check(cudaSetDevice(gpu), "open the GPU");
  if (const cudaError_t status = load_a_kernel(gpu); status != cudaSuccess) {
    cudaSetDevice(previous_);
    cudaGetLastError();
    throw DeviceError(message("Orefold's kernels do not load on cuda:", gpu, ": ", cudaGetErrorString(status),
                              ". Update the driver, or install Orefold again with CUDAARCHS=native."));
  }
}

DeviceGuard::~DeviceGuard() {
  cudaStreamSynchronize(cudaStreamPerThread);
  cudaSetDevice(previous_);
}

Index free_memory(Place gpu) {
  const DeviceGuard selection(gpu);
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "query the GPU's memory");
  std::uint64_t reserved = 0;
  std::uint64_t used = 0;
  check(cudaMemPoolGetAttribute(memory_pool(gpu), cudaMemPoolAttrReservedMemCurrent, &reserved), "query a pool");
  check(cudaMemPoolGetAttribute(memory_pool(gpu), cudaMemPoolAttrUsedMemCurrent, &used), "query a pool");
  return static_cast<Index>(free + reserved - used);
}

void* allocate(Place gpu, Index bytes) {
  void* memory = nullptr;
  const cudaError_t status = cudaMallocFromPoolAsync(&memory, bytes, memory_pool(gpu), cudaStreamPerThread);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    return nullptr;
  }
  check(status, "allocate memory");
  return memory;
}

void release(Place gpu, void* memory) noexcept {
  quietly_on(gpu, [&] { cudaFreeAsync(memory, cudaStreamPerThread); });
}

void wait_for_all(Place gpu) noexcept {
  quietly_on(gpu, [] { cudaDeviceSynchronize(); });
}

void copy(void* to, const void* from, Index bytes) {
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, cudaStreamPerThread), "copy memory");
  wait();
}

}  // namespace orefold::gpu
