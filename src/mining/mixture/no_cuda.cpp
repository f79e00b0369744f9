#include "core/no_cuda.hpp"

#include "mining/mixture/pass.hpp"

// clang-format off
namespace orefold::mixture {

std::unique_ptr<Step> cuda_step(const MomentPass&, Shard&) { no_gpu_code(); }

}  // namespace orefold::mixture
// clang-format on
