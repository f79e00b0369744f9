#include "core/no_cuda.hpp"

#include "engine/statistics/class_sums.hpp"
#include "engine/statistics/column_use.hpp"

// clang-format off
namespace orefold {

// NOLINTNEXTLINE(performance-unnecessary-value-param)
std::unique_ptr<Shard> detail::open_cuda_shard(Context&, std::shared_ptr<Source>, Index, Place, bool) { no_gpu_code(); }
std::unique_ptr<Step> cuda_step(const ColumnUsePass&, Shard&) { no_gpu_code(); }
std::unique_ptr<Step> cuda_step(const ValidationPass&, Shard&) { no_gpu_code(); }
std::unique_ptr<Step> cuda_step(const ClassSumsPass&, Shard&) { no_gpu_code(); }

}  // namespace orefold
// clang-format on
