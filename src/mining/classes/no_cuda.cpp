#include "core/no_cuda.hpp"

#include "mining/classes/posterior.hpp"

// clang-format off
namespace orefold {

std::unique_ptr<Step> cuda_step(const PosteriorPass&, Shard&) { no_gpu_code(); }

}  // namespace orefold
// clang-format on
