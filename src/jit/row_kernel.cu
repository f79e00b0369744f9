// This file is compiled to PTX only. At run time a loop's PTX is added to it, and the driver compiles the two as one
// module. The kernel calls the loop, and the loop calls those of the functions below that it needs.

#include "jit/row_kernel.cuh"

namespace orefold::jit {

extern __shared__ __align__(64) std::byte orefold_copies[];

namespace {

/// Unlike __syncthreads, this barrier may be reached by the lanes of a warp apart, or from different calls.
__device__ __forceinline__ void wait_for_block() {
  __barrier_sync(0);
}

/// Returns the states that this thread updates. All threads of the block call it, and later `close_group`.
template <class Op>
__device__ __forceinline__ typename Op::State* open_group(const detail::DeviceBinding& binding) {
  if (binding.copies == 0) return static_cast<typename Op::State*>(binding.memory);
  const detail::BlockCopies<Op> copies(binding, orefold_copies);
  copies.clear();
  wait_for_block();
  return copies.own_states();
}

template <class Op>
__device__ __forceinline__ void close_group(const detail::DeviceBinding& binding) {
  wait_for_block();
  detail::BlockCopies<Op>(binding, orefold_copies).flush();
}

template <class Op, class Term>
__device__ __forceinline__ void update_states(typename Op::State* states, Index element, [[maybe_unused]] Term term) {
  using State = typename Op::State;
  // Atomics are faster where the compiler knows that they are in shared memory. A count asks that by itself.
  if constexpr (std::is_same_v<Op, Count>) {
    detail::update_atomically<Op>(states[element], {});
  } else if (__isShared(states)) {
    auto* copy = static_cast<State*>(__cvta_shared_to_generic(__cvta_generic_to_shared(states)));
    detail::update_atomically<Op>(copy[element], term);
  } else {
    detail::update_atomically<Op>(states[element], term);
  }
}

__device__ void keep_earliest(SharedFailure& shared, const Failure& own) {
  auto* row = reinterpret_cast<long long*>(&shared.earliest.row);
  if (atomicMin(row, own.row) < own.row) return;
  detail::while_holding(&shared.lock, [&] {
    if (*static_cast<volatile long long*>(row) != own.row) return;
    shared.earliest.report = own.report;
    shared.earliest.report_bytes = own.report_bytes;
  });
}

}  // namespace

extern "C" __device__ RowLoop orefold_row_loop;

extern "C" __global__ void __launch_bounds__(detail::gpu_threads)
    orefold_row_kernel(const detail::RowBlock block, const __grid_constant__ KernelArguments arguments,
                       SharedFailure* failure) {
  void* addresses[max_arguments];
  for (int position = 0; position < arguments.count; ++position) {
    const detail::DeviceBinding& binding = arguments.bindings[position];
    const bool is_array = arguments.kinds[position] == ArgumentKind::array;
    addresses[position] = is_array ? binding.memory : const_cast<detail::DeviceBinding*>(&binding);
  }
  Failure own;
  orefold_row_loop(&block, Index{blockIdx.x} * detail::gpu_threads + threadIdx.x,
                   Index{gridDim.x} * detail::gpu_threads, addresses, arguments.shapes, &own);
  if (own.report != nullptr) keep_earliest(*failure, own);
}

#define OREFOLD_DEFINE_STEPS(name, Op, Term)                                                          \
  extern "C" __device__ Op::State* orefold_gpu_open_##name(const detail::DeviceBinding* binding) {    \
    return open_group<Op>(*binding);                                                                  \
  }                                                                                                   \
  extern "C" __device__ void orefold_gpu_update_##name(Op::State* states, Index element, Term term) { \
    update_states<Op>(states, element, term);                                                         \
  }                                                                                                   \
  extern "C" __device__ void orefold_gpu_close_##name(const detail::DeviceBinding* binding) {         \
    close_group<Op>(*binding);                                                                        \
  }                                                                                                   \
  static_assert(true)
OREFOLD_FOR_EACH_OPERATION(OREFOLD_DEFINE_STEPS);

// These are the functions of the C library that a loop may call. python/orefold/_reduce/c_library.py lists them too.
// clang-format off
#define OREFOLD_UNARY(name) \
  extern "C" __device__ double orefold_gpu_##name(double x) { return name(x); } \
  extern "C" __device__ float orefold_gpu_##name##f(float x) { return name##f(x); }
#define OREFOLD_BINARY(name, Second, SecondOfFloat) \
  extern "C" __device__ double orefold_gpu_##name(double x, Second y) { return name(x, y); } \
  extern "C" __device__ float orefold_gpu_##name##f(float x, SecondOfFloat y) { return name##f(x, y); }

OREFOLD_UNARY(acos) OREFOLD_UNARY(acosh) OREFOLD_UNARY(asin) OREFOLD_UNARY(asinh) OREFOLD_UNARY(atan)
OREFOLD_UNARY(atanh) OREFOLD_UNARY(cbrt) OREFOLD_UNARY(cos) OREFOLD_UNARY(cosh) OREFOLD_UNARY(erf) OREFOLD_UNARY(erfc)
OREFOLD_UNARY(exp) OREFOLD_UNARY(exp10) OREFOLD_UNARY(exp2) OREFOLD_UNARY(expm1) OREFOLD_UNARY(lgamma)
OREFOLD_UNARY(log) OREFOLD_UNARY(log10) OREFOLD_UNARY(log1p) OREFOLD_UNARY(log2) OREFOLD_UNARY(sin) OREFOLD_UNARY(sinh)
OREFOLD_UNARY(tan) OREFOLD_UNARY(tanh) OREFOLD_UNARY(tgamma)
OREFOLD_BINARY(atan2, double, float) OREFOLD_BINARY(fmod, double, float) OREFOLD_BINARY(frexp, int*, int*)
OREFOLD_BINARY(hypot, double, float) OREFOLD_BINARY(ldexp, int, int) OREFOLD_BINARY(nextafter, double, float)
OREFOLD_BINARY(pow, double, float)
// clang-format on

}  // namespace orefold::jit
