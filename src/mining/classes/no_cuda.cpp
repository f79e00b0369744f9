#include "core/no_cuda.hpp"

#include "mining/classes/posterior.hpp"
#include "mining/classes/two_values.hpp"

// clang-format off
namespace orefold {

std::unique_ptr<Step> cuda_step(const PosteriorPass&, Shard&) { no_gpu_code(); }
std::unique_ptr<Step> cuda_step(const RangePass&, Shard&) { no_gpu_code(); }

}  // namespace orefold
// clang-format on
