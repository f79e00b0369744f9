#include "core/no_cuda.hpp"

#include "mining/mlp/network.hpp"
#include "mining/mlp/passes.hpp"

// clang-format off
namespace orefold::mlp {

std::unique_ptr<Backend> cuda_backend(Context&, Place, const NetworkShape&, SweepGoal, Index) { no_gpu_code(); }
void record_on_gpu(const RecordWriter&, void*) { no_gpu_code(); }

}  // namespace orefold::mlp
// clang-format on
