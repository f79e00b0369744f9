#include "core/no_cuda.hpp"

#include "mining/ensemble/cuda_resident_rows.hpp"
#include "mining/ensemble/passes.hpp"
#include "mining/ensemble/resident_copy.hpp"
#include "mining/ensemble/shap.hpp"

// clang-format off
namespace orefold::ensemble {

std::unique_ptr<Step> cuda_step(const TargetPass&, Shard&) { no_gpu_code(); }
std::unique_ptr<Step> cuda_step(const MeasuringPass&, Shard&) { no_gpu_code(); }
std::unique_ptr<Step> cuda_step(const DigitPass&, Shard&) { no_gpu_code(); }
std::unique_ptr<Step> cuda_step(const HistogramPass&, Shard&) { no_gpu_code(); }
std::unique_ptr<Step> cuda_step(const BinnedRowPass&, Shard&) { no_gpu_code(); }
std::unique_ptr<Step> cuda_step(const PredictionPass&, Shard&) { no_gpu_code(); }
std::unique_ptr<Step> cuda_step(const ShapPass&, Shard&) { no_gpu_code(); }

std::unique_ptr<TrainingRows> cuda_resident_rows(Shard&, const Objective&, const HistogramLayout&, const Options&) { no_gpu_code(); }
void ResidentCopy::copy_on_gpu(const ObjectiveView&, const Block&) const { no_gpu_code(); }  // NOLINT(readability-convert-member-functions-to-static)

}  // namespace orefold::ensemble
// clang-format on
