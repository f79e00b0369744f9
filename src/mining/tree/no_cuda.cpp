#include "core/no_cuda.hpp"

#include "mining/tree/entries/entry_passes.hpp"
#include "mining/tree/resident.hpp"

// clang-format off
namespace orefold::tree {

std::unique_ptr<Step> cuda_step(const HistogramPass&, Shard&) { no_gpu_code(); }
std::unique_ptr<Step> cuda_step(const NodeRowsPass&, Shard&) { no_gpu_code(); }
std::unique_ptr<Step> cuda_step(const MomentsPass&, Shard&) { no_gpu_code(); }
std::unique_ptr<Step> cuda_step(const EntryCountPass&, Shard&) { no_gpu_code(); }
std::unique_ptr<Step> cuda_step(const RowRecordPass&, Shard&) { no_gpu_code(); }
Index gpu_bytes(const Categories&, Index, Index) { no_gpu_code(); }
void grow_on_gpu(Context&, Place, GrowingTree&, const Categories&, Node&, const NodeRowsView&) { no_gpu_code(); }

}  // namespace orefold::tree
// clang-format on
