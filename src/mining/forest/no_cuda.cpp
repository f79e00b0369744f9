#include "core/no_cuda.hpp"

#include "mining/forest/forest_plan.hpp"

// clang-format off
namespace orefold::forest {

Index gpu_tree_bytes(const ForestPlan&, Index) { no_gpu_code(); }
std::vector<Index> grow_on_gpu(Context&, Place, const ForestPlan&, const tree::NodeRowsView&, std::span<const TreeDraws>, const TakeTree&) { no_gpu_code(); }

}  // namespace orefold::forest
// clang-format on
