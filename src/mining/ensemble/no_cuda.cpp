#include "core/no_cuda.hpp"

#include "mining/ensemble/passes.hpp"
#include "mining/ensemble/shap.hpp"

// clang-format off
namespace orefold::ensemble {

std::unique_ptr<Step> cuda_step(const TargetPass&, Shard&) { no_gpu_code(); }
std::unique_ptr<Step> cuda_step(const MeasuringPass&, Shard&) { no_gpu_code(); }
std::unique_ptr<Step> cuda_step(const DigitPass&, Shard&) { no_gpu_code(); }
std::unique_ptr<Step> cuda_step(const HistogramPass&, Shard&) { no_gpu_code(); }
std::unique_ptr<Step> cuda_step(const PredictionPass&, Shard&) { no_gpu_code(); }
std::unique_ptr<Step> cuda_step(const ShapPass&, Shard&) { no_gpu_code(); }

}  // namespace orefold::ensemble
// clang-format on
