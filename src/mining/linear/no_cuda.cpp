#include "core/no_cuda.hpp"

#include "mining/linear/passes.hpp"

// clang-format off
namespace orefold::linear {

std::unique_ptr<Step> cuda_step(const GramPass&, Shard&) { no_gpu_code(); }
std::unique_ptr<Step> cuda_step(const SlopePass&, Shard&) { no_gpu_code(); }
std::unique_ptr<Step> cuda_step(const SparseSlopePass&, Shard&) { no_gpu_code(); }
std::unique_ptr<Step> cuda_step(const ScorePass&, Shard&) { no_gpu_code(); }

}  // namespace orefold::linear
// clang-format on
