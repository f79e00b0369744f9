#include "core/no_cuda.hpp"

#include "metrics/confusion.hpp"
#include "metrics/ranking.hpp"
#include "metrics/terms.hpp"

// clang-format off
namespace orefold::metrics {

std::unique_ptr<Step> cuda_step(const TermsPass&, Shard&) { no_gpu_code(); }
std::unique_ptr<Step> cuda_step(const ConfusionPass&, Shard&) { no_gpu_code(); }
std::unique_ptr<Step> cuda_step(const ScoreHistogramPass&, Shard&) { no_gpu_code(); }
std::unique_ptr<Step> cuda_step(const RankedRowsPass&, Shard&) { no_gpu_code(); }

}  // namespace orefold::metrics
// clang-format on
