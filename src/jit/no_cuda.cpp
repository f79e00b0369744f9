#include "core/no_cuda.hpp"

#include "jit/compiled_pass.hpp"

// clang-format off
namespace orefold::jit {

std::unique_ptr<Step> cuda_step(const CompiledPass&, Shard&) { no_gpu_code(); }
std::string_view kernel_ptx() { no_gpu_code(); }
void* load_kernel(const std::string&) { no_gpu_code(); }

}  // namespace orefold::jit
// clang-format on
