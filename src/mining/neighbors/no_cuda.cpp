#include "core/no_cuda.hpp"

#include "mining/neighbors/driver.hpp"

// clang-format off
namespace orefold::neighbors {

std::unique_ptr<Step> cuda_step(const CopyPass&, Shard&) { no_gpu_code(); }
std::unique_ptr<Step> cuda_step(const NearestPass&, Shard&) { no_gpu_code(); }
std::unique_ptr<Step> cuda_step(const RadiusPass&, Shard&) { no_gpu_code(); }
void write_results_on_gpu(const ResultBatch&) { no_gpu_code(); }

}  // namespace orefold::neighbors
// clang-format on
