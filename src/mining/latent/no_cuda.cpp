#include "core/no_cuda.hpp"

#include "mining/latent/pass.hpp"

// clang-format off
namespace orefold::latent {

std::unique_ptr<Step> cuda_step(const ExpectationPass&, Shard&) { no_gpu_code(); }

}  // namespace orefold::latent
// clang-format on
