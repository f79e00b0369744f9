// Linked in place of every CUDA file when there is no CUDA compiler.

#include "core/gpu.hpp"
#include "engine/class_sums.hpp"
#include "kernels/keyed/vectors.hpp"
#include "mining/classes/posterior.hpp"
#include "mining/itemsets/passes.hpp"
#include "mining/kmeans/lloyd.hpp"
#include "mining/latent/pass.hpp"
#include "mining/mixture/pass.hpp"
#include "mining/mlp/engine.hpp"
#include "mining/mlp/passes.hpp"
#include "mining/neighbors/driver.hpp"
#include "mining/tree/passes.hpp"
#include "mining/tree/resident.hpp"
#include "orefold/error.hpp"

// NOLINTBEGIN(readability-named-parameter,performance-unnecessary-value-param)
namespace orefold {
namespace {

[[noreturn]] void no_gpu_code() {
  throw DeviceError("This build of Orefold has no GPU support. Install it again with nvcc on the PATH.");
}

}  // namespace

// clang-format off
namespace gpu {
std::vector<Description> describe_all() { no_gpu_code(); }
Selection::Selection(Place) { no_gpu_code(); }
Selection::~Selection() = default;
Index free_memory(Place) { no_gpu_code(); }
void* allocate(Place, Index) { no_gpu_code(); }
void release(Place, void*) noexcept {}
void wait_for_all(Place) noexcept {}
void copy(void*, const void*, Index) { no_gpu_code(); }
void upload(ThreadPool&, Place, void*, const void*, Index) { no_gpu_code(); }
void download(ThreadPool&, Place, void*, const void*, Index) { no_gpu_code(); }
}  // namespace gpu

std::unique_ptr<Shard> detail::open_cuda_shard(Context&, std::shared_ptr<Source>, Index, Place) { no_gpu_code(); }
std::unique_ptr<Step> cuda_step(const SurveyPass&, Shard&) { no_gpu_code(); }
std::unique_ptr<Step> cuda_step(const ClassSumsPass&, Shard&) { no_gpu_code(); }
std::unique_ptr<Step> cuda_step(const PosteriorPass&, Shard&) { no_gpu_code(); }
std::unique_ptr<Step> itemsets::cuda_step(const PairPass&, Shard&) { no_gpu_code(); }
std::unique_ptr<Step> itemsets::cuda_step(const SupportPass&, Shard&) { no_gpu_code(); }
std::unique_ptr<Step> latent::cuda_step(const SharePass&, Shard&) { no_gpu_code(); }
std::unique_ptr<Step> mixture::cuda_step(const MomentPass&, Shard&) { no_gpu_code(); }

namespace keyed {
std::unique_ptr<Vectors> gpu_vectors(Context&, Place) { no_gpu_code(); }
void accumulate_on_gpu(const Column&, const Values&, Combine, Index, std::span<Integer>) { no_gpu_code(); }
}  // namespace keyed

namespace mlp {
std::unique_ptr<Backend> cuda_backend(Context&, Place, const Shape&, Goal, Index) { no_gpu_code(); }
void record_on_gpu(const Recorder&, void*) { no_gpu_code(); }
}  // namespace mlp

namespace neighbors {
std::unique_ptr<Step> cuda_step(const CopyPass&, Shard&) { no_gpu_code(); }
std::unique_ptr<Step> cuda_step(const NearestPass&, Shard&) { no_gpu_code(); }
void answer_on_gpu(const Answering&) { no_gpu_code(); }
}  // namespace neighbors

namespace tree {
std::unique_ptr<Step> cuda_step(const CountPass&, Shard&) { no_gpu_code(); }
std::unique_ptr<Step> cuda_step(const PilePass&, Shard&) { no_gpu_code(); }
std::unique_ptr<Step> cuda_step(const LeafPass&, Shard&) { no_gpu_code(); }
Index gpu_bytes(const Categories&, Index, Index) { no_gpu_code(); }
void grow_on_gpu(Context&, Place, Growth&, const Categories&, Node&, const PileView&) { no_gpu_code(); }
}  // namespace tree

namespace kmeans {
void iterate_on_gpu(Shard&, Assignment&, const LloydRules&, Course&) { no_gpu_code(); }
std::unique_ptr<Step> cuda_step(const LloydPass&, Shard&) { no_gpu_code(); }
std::unique_ptr<Step> cuda_step(const LabelPass&, Shard&) { no_gpu_code(); }
std::unique_ptr<Step> cuda_step(const TransformPass&, Shard&) { no_gpu_code(); }
std::unique_ptr<Step> cuda_step(const FarthestPass&, Shard&) { no_gpu_code(); }
std::unique_ptr<Step> cuda_step(const DrawPass&, Shard&) { no_gpu_code(); }
std::unique_ptr<Step> cuda_step(const WeighPass&, Shard&) { no_gpu_code(); }
}  // namespace kmeans
// clang-format on

}  // namespace orefold
// NOLINTEND(readability-named-parameter,performance-unnecessary-value-param)
