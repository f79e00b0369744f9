#include "core/no_cuda.hpp"

#include "mining/kmeans/lloyd.hpp"

// clang-format off
namespace orefold::kmeans {

void iterate_on_gpu(Shard&, Assignment&, const LloydParams&, Convergence&) { no_gpu_code(); }
std::unique_ptr<Step> cuda_step(const LloydPass&, Shard&) { no_gpu_code(); }
std::unique_ptr<Step> cuda_step(const SparseLloydPass&, Shard&) { no_gpu_code(); }
std::unique_ptr<Step> cuda_step(const LabelPass&, Shard&) { no_gpu_code(); }
std::unique_ptr<Step> cuda_step(const TransformPass&, Shard&) { no_gpu_code(); }
std::unique_ptr<Step> cuda_step(const FarthestPass&, Shard&) { no_gpu_code(); }
std::unique_ptr<Step> cuda_step(const DrawPass&, Shard&) { no_gpu_code(); }
std::unique_ptr<Step> cuda_step(const WeighPass&, Shard&) { no_gpu_code(); }

}  // namespace orefold::kmeans
// clang-format on
