// Linked in place of every CUDA file when there is no CUDA compiler.

#include "core/gpu.hpp"
#include "engine/moments.hpp"
#include "kernels/keyed/vectors.hpp"
#include "mining/kmeans/passes.hpp"
#include "orefold/error.hpp"

// NOLINTBEGIN(readability-named-parameter,performance-unnecessary-value-param)
namespace orefold {
namespace {

[[noreturn]] void absent() {
  throw DeviceError("This build of Orefold has no GPU support. Install it again with nvcc on the PATH.");
}

}  // namespace

// clang-format off
namespace gpu {
std::vector<Description> describe_all() { absent(); }
Selection::Selection(Place) { absent(); }
Selection::~Selection() = default;
Index free_memory(Place) { absent(); }
void* allocate(Place, Index) { absent(); }
void release(Place, void*) noexcept {}
void wait_for_all(Place) noexcept {}
void copy(void*, const void*, Index) { absent(); }
void upload(ThreadPool&, Place, void*, const void*, Index) { absent(); }
void download(ThreadPool&, Place, void*, const void*, Index) { absent(); }
}  // namespace gpu

std::unique_ptr<Shard> detail::open_cuda_shard(Context&, std::shared_ptr<Source>, Index, Place) { absent(); }
std::unique_ptr<Step> cuda_step(const SurveyPass&, Shard&) { absent(); }
std::unique_ptr<Step> cuda_step(const MomentPass&, Shard&) { absent(); }

namespace keyed {
std::unique_ptr<Vectors> gpu_vectors(Context&, Place) { absent(); }
void accumulate_on_gpu(const Column&, const Values&, Combine, Index, std::span<Integer>) { absent(); }
}  // namespace keyed

namespace kmeans {
std::unique_ptr<Step> cuda_step(const LloydPass&, Shard&) { absent(); }
std::unique_ptr<Step> cuda_step(const LabelPass&, Shard&) { absent(); }
std::unique_ptr<Step> cuda_step(const TransformPass&, Shard&) { absent(); }
std::unique_ptr<Step> cuda_step(const FarthestPass&, Shard&) { absent(); }
std::unique_ptr<Step> cuda_step(const DrawPass&, Shard&) { absent(); }
std::unique_ptr<Step> cuda_step(const WeighPass&, Shard&) { absent(); }
}  // namespace kmeans
// clang-format on

}  // namespace orefold
// NOLINTEND(readability-named-parameter,performance-unnecessary-value-param)
