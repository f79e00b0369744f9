#include "core/cuda.cuh"
#include "jit/compiled_pass.hpp"
#include "jit/row_kernel.cuh"
#include "orefold/error.hpp"

namespace orefold::jit {
namespace {

__global__ void clear_arguments(const __grid_constant__ KernelArguments arguments) {
  for (int position = 0; position < arguments.count; ++position) {
    with_operation(arguments.kinds[position], [&](auto operation) {
      detail::KernelParameter<Group<decltype(operation)>>::clear(arguments.bindings[position]);
    });
  }
}

/// The step that gives a C++ function's step a compiled kernel to launch.
class CompiledCudaStep final : public Step {
 public:
  CompiledCudaStep(const CompiledPass& pass, Shard& shard)
      : kinds_(pass.arguments.kinds()),
        shapes_(pass.shapes),
        kernel_(backend()(pass.code, true)),
        failure_(gpu::to_device(shard.budget(), std::vector<SharedFailure>(1), "a failure's report")),
        program_(pass.program()) {
    program_.function = this;
    program_.on_gpu = {clear, fold};
    step_ = orefold::cuda_step(UserPass{.program = &program_, .checks_elements = true}, shard);
  }

  /// A block's failure is read before the next block, so that the upload of that one need not wait for it.
  void process(const Block& block, Reduction& reduction) override {
    if (block.offset > 0) throw_if_failed();
    step_->process(block, reduction);
  }

  void finish(Reduction& reduction) override {
    throw_if_failed();
    step_->finish(reduction);
  }

 private:
  KernelArguments arguments_of(const detail::DeviceBinding* bindings) const {
    KernelArguments arguments{static_cast<int>(kinds_.size())};
    std::ranges::copy(kinds_, arguments.kinds);
    std::copy_n(bindings, kinds_.size(), arguments.bindings);
    std::ranges::copy(shapes_, arguments.shapes);
    return arguments;
  }

  static const char* clear(const void* function, const detail::DeviceBinding* bindings) {
    const KernelArguments arguments = static_cast<const CompiledCudaStep*>(function)->arguments_of(bindings);
    Index longest = 0;
    for (int position = 0; position < arguments.count; ++position) {
      if (arguments.kinds[position] != ArgumentKind::array) longest = std::max(longest, bindings[position].size);
    }
    return detail::launch(clear_arguments, longest, 0, arguments);
  }

  static const char* fold(const void* function, const detail::RowBlock& block, const detail::DeviceBinding* bindings,
                          int shared_bytes) {
    const auto& self = *static_cast<const CompiledCudaStep*>(function);
    using Kernel = void(detail::RowBlock, KernelArguments, SharedFailure*);
    return detail::launch(reinterpret_cast<Kernel*>(self.kernel_), block.rows, shared_bytes, block,
                          self.arguments_of(bindings), self.failure_.data<SharedFailure>());
  }

  void throw_if_failed() const {
    const Failure failure = gpu::to_host(failure_.data<SharedFailure>(), 1).front().earliest;
    if (failure.report != nullptr) throw RowError(failure.row, gpu::to_host(failure.report, failure.report_bytes));
  }

  std::span<const ArgumentKind> kinds_;
  std::span<const Index> shapes_;
  void* kernel_;
  Buffer failure_;
  detail::Program program_;
  std::unique_ptr<Step> step_;
};

}  // namespace

std::unique_ptr<Step> cuda_step(const CompiledPass& pass, Shard& shard) {
  return std::make_unique<CompiledCudaStep>(pass, shard);
}

std::string_view kernel_ptx() {
  return
#include "row_kernel.ptx.inc"
      ;
}

void* load_kernel([[maybe_unused]] const std::string& ptx) {
#if CUDART_VERSION >= 12080
  cudaLibrary_t library = nullptr;
  cudaKernel_t kernel = nullptr;
  cudaFuncAttributes attributes{};
  constexpr auto action = "compile the function's kernel";
  gpu::check(cudaLibraryLoadData(&library, ptx.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0), action);
  gpu::check(cudaLibraryGetKernel(&kernel, library, kernel_name), action);
  gpu::check(cudaFuncGetAttributes(&attributes, static_cast<const void*>(kernel)), action);  // Loading is lazy.
  return kernel;
#else
  throw DeviceError("To run a Python function on a GPU, Orefold must be built with CUDA 12.8 or later. Use the CPU.");
#endif
}

}  // namespace orefold::jit
