#pragma once

// Defines the CUDA kernels that run a per-row function.

#include <cuda_runtime.h>

#include <algorithm>
#include <new>

#include "orefold/detail/program.hpp"

namespace orefold::detail {

inline constexpr int gpu_threads = 256;

/// A thread block's copies of one group, in shared memory. All threads of the block call `clear` and `flush`.
template <class Op>
class BlockCopies {
  using State = typename Op::State;

 public:
  __device__ BlockCopies(const DeviceBinding& binding, std::byte* shared)
      : binding_(binding), shared_(shared + binding.shared_offset) {}

  __device__ void clear() const {
    const auto size = static_cast<int>(binding_.size);
    for (int item = threadIdx.x; item < size * binding_.copies; item += gpu_threads) {
      new (states_of(item / size) + item % size) State{};
      if constexpr (!LockFree<Op>) locks_of(item / size)[item % size] = 0;
    }
  }

  __device__ State* own_states() const { return states_of(own_copy()); }
  __device__ int* own_locks() const { return locks_of(own_copy()); }

  __device__ void flush() const {
    if (binding_.copies == 0) return;
    for (int element = threadIdx.x; element < binding_.size; element += gpu_threads) {
      State& total = states_of(0)[element];
      for (int copy = 1; copy < binding_.copies; ++copy) Op::merge(total, states_of(copy)[element]);
      merge_on_gpu<Op>(static_cast<State*>(binding_.memory), binding_.locks, element, total);
    }
  }

 private:
  __device__ int own_copy() const { return static_cast<int>(threadIdx.x) % binding_.copies; }
  __device__ State* states_of(int copy) const { return reinterpret_cast<State*>(shared_ + copy * binding_.copy_bytes); }

  /// A copy's locks follow its elements.
  __device__ int* locks_of(int copy) const {
    return reinterpret_cast<int*>(shared_ + copy * binding_.copy_bytes + round_up(binding_.size * sizeof(State), 4));
  }

  const DeviceBinding& binding_;
  std::byte* shared_;
};

/// A thread's updates during one kernel. All threads of the block construct it, synchronise, update it, synchronise
/// and call `flush`.
template <class Op>
class KernelUpdates : public Updates<Op> {
 public:
  /// If `copied` is a constant true, the compiler knows that the atomics are in shared memory.
  __device__ KernelUpdates(const DeviceBinding& binding, std::byte* shared, bool copied)
      : Updates<Op>(static_cast<typename Op::State*>(binding.memory), binding.size), copies_(binding, shared) {
    this->locks_ = binding.locks;
    this->fault_ = binding.fault;
    if (!copied && binding.copies == 0) return;
    copies_.clear();
    this->states_ = copies_.own_states();
    this->locks_ = copies_.own_locks();
  }

  __device__ void flush() const { copies_.flush(); }

 private:
  BlockCopies<Op> copies_;
};

/// How a kernel clears, opens and closes an argument. This primary template is for a constant array.
template <class Array>
struct KernelParameter {
  using Item = typename Parameter<Array>::Item;
  static constexpr bool is_group = false;

  __device__ static void clear(const DeviceBinding& /*binding*/) {}
  __device__ static Span<Item> open(const DeviceBinding& binding, std::byte* /*shared*/, bool /*copied*/) {
    return {static_cast<const Item*>(binding.memory), binding.size};
  }
  __device__ static void close(Span<Item> /*array*/) {}
};

template <class Op>
struct KernelParameter<Group<Op>> {
  static constexpr bool is_group = true;

  __device__ static void clear(const DeviceBinding& binding) {
    const Index step = Index{gridDim.x} * gpu_threads;
    for (Index element = Index{blockIdx.x} * gpu_threads + threadIdx.x; element < binding.size; element += step) {
      new (static_cast<typename Op::State*>(binding.memory) + element) typename Op::State{};
      if constexpr (!LockFree<Op>) binding.locks[element] = 0;
    }
  }
  __device__ static KernelUpdates<Op> open(const DeviceBinding& binding, std::byte* shared, bool copied) {
    return KernelUpdates<Op>(binding, shared, copied);
  }
  __device__ static void close(const KernelUpdates<Op>& updates) { updates.flush(); }
};

template <class Loop>
__global__ void clear_groups(const __grid_constant__ typename Loop::Bindings bindings) {
  Loop::clear_on_gpu(bindings);
}

template <class Loop, bool all_copied>
__global__ void __launch_bounds__(gpu_threads) fold_rows(const typename Loop::Callable function, const RowBlock block,
                                                         const __grid_constant__ typename Loop::Bindings bindings) {
  extern __shared__ __align__(64) std::byte orefold_copies[];
  Loop::fold_on_gpu(function, block, bindings, orefold_copies, all_copied);
}

/// Launches no more blocks than can run at once, so that each clears and flushes its copies once.
template <class... Values>
const char* launch(void (*kernel)(Values...), Index items, int shared_bytes, const Values&... values) {
  int gpu = 0;
  int multiprocessors = 0;
  int resident = 0;
  cudaGetDevice(&gpu);
  cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, gpu);
  cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, gpu_shared_bytes);
  if (cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, kernel, gpu_threads, shared_bytes) == cudaSuccess) {
    const Index blocks = std::min<Index>(divide_up(items, gpu_threads), Index{resident} * multiprocessors);
    // Unlike <<<>>>, this call also takes a kernel that was loaded at run time.
    void* addresses[] = {const_cast<Values*>(&values)...};
    cudaLaunchKernel(kernel, std::max<Index>(blocks, 1), gpu_threads, addresses, shared_bytes, cudaStreamPerThread);
  }
  const cudaError_t status = cudaGetLastError();
  return status == cudaSuccess ? nullptr : cudaGetErrorString(status);
}

/// The loop of a per-row function on a GPU.
template <class Numbers, class T, class Function, class... Arguments>
struct CudaLoop;

template <std::size_t... number, class T, class Function, class... Arguments>
struct CudaLoop<std::index_sequence<number...>, T, Function, Arguments...> {
  using Callable = Function;

  struct Bindings {
    DeviceBinding of[sizeof...(Arguments) + 1];  // An array cannot be empty.
  };

  static const char* clear(const void* /*function*/, [[maybe_unused]] const DeviceBinding* bindings) {
    const Index longest = std::max({Index{0}, bindings[number].size...});
    return launch(clear_groups<CudaLoop>, longest, 0, Bindings{{bindings[number]...}});
  }

  static const char* fold(const void* function, const RowBlock& block, [[maybe_unused]] const DeviceBinding* bindings,
                          int shared_bytes) {
    const bool all_copied = ((!KernelParameter<Arguments>::is_group || bindings[number].copies > 0) && ...);
    const auto copying = fold_rows<CudaLoop, true>;
    const auto general = fold_rows<CudaLoop, false>;
    return launch(all_copied ? copying : general, block.rows, shared_bytes, *static_cast<const Function*>(function),
                  block, Bindings{{bindings[number]...}});
  }

  __device__ static void clear_on_gpu(const Bindings& bindings) {
    (KernelParameter<Arguments>::clear(bindings.of[number]), ...);
  }

  __device__ __forceinline__ static void fold_on_gpu(const Function& function, const RowBlock& block,
                                                     const Bindings& bindings, std::byte* shared, bool all_copied) {
    visit_rows(function, block, KernelParameter<Arguments>::open(bindings.of[number], shared, all_copied)...);
  }

  template <class... Opened>
  __device__ __forceinline__ static void visit_rows(const Function& function, const RowBlock& block,
                                                    Opened&&... opened) {
    __syncthreads();
    const Index step = Index{gridDim.x} * gpu_threads;
    for (Index row = Index{blockIdx.x} * gpu_threads + threadIdx.x; row < block.rows; row += step) {
      function(Row<T>(static_cast<const T*>(block.values) + row * block.columns, block.columns, block.first_row + row),
               static_cast<typename Parameter<Arguments>::Received>(opened)...);
    }
    __syncthreads();
    (KernelParameter<Arguments>::close(opened), ...);
  }
};

template <class T, class Function, class... Arguments>
CudaCalls cuda_calls(CpuLoop<T, Function, Arguments...> /*loop*/) {
  using Loop = CudaLoop<std::index_sequence_for<Arguments...>, T, Function, Arguments...>;
  return {Loop::clear, Loop::fold};
}

}  // namespace orefold::detail
