#include "core/no_cuda.hpp"

#include "core/gpu.hpp"

// clang-format off
namespace orefold::gpu {

int count() { no_gpu_code(); }
std::vector<Description> describe_all() { no_gpu_code(); }
DeviceGuard::DeviceGuard(Place) { no_gpu_code(); }
DeviceGuard::~DeviceGuard() = default;
Index free_memory(Place) { no_gpu_code(); }
void* allocate(Place, Index) { no_gpu_code(); }
void release(Place, void*) noexcept {}
void wait_for_all(Place) noexcept {}
void copy(void*, const void*, Index) { no_gpu_code(); }
void upload(ThreadPool&, Place, void*, const void*, Index) { no_gpu_code(); }
void download(ThreadPool&, Place, void*, const void*, Index) { no_gpu_code(); }

}  // namespace orefold::gpu
// clang-format on
