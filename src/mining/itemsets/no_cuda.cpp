#include "core/no_cuda.hpp"

#include "mining/itemsets/passes.hpp"

// clang-format off
namespace orefold::itemsets {

std::unique_ptr<Step> cuda_step(const PairPass&, Shard&) { no_gpu_code(); }
std::unique_ptr<Step> cuda_step(const SupportPass&, Shard&) { no_gpu_code(); }

}  // namespace orefold::itemsets
// clang-format on
