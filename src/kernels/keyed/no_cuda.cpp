#include "core/no_cuda.hpp"

#include "kernels/keyed/vectors.hpp"

// clang-format off
namespace orefold::keyed {

std::unique_ptr<Vectors> cuda_vectors(Context&, Place) { no_gpu_code(); }
void accumulate_on_gpu(const Column&, const Values&, Combine, Index, std::span<Integer>) { no_gpu_code(); }

}  // namespace orefold::keyed
// clang-format on
