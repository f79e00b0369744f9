// The bounds on a distance, against what this GPU's square root really gives.

#include "core/context.hpp"
#include "core/cuda.cuh"
#include "kernels/filter_bound.hpp"
#include "support.hpp"

namespace orefold::testing {
namespace {

/// Half of the allowance must be left for the arithmetic around the root.
__global__ void count_tight_bounds(Index squares, unsigned* tight) {
  for (Index bits = gpu::first_item(); bits < squares; bits += gpu::item_step()) {
    const auto square = bits_as<float>(static_cast<unsigned>(bits));
    const double root = sqrt(double{square});
    const bool holds = distance_at_least(square, 0, 0) <= root * (1 - 0x1p-21) &&
                       distance_at_most(square, 0, 0) >= root * (1 + 0x1p-21);
    if (!holds) atomicAdd(tight, 1);
  }
}

using FilterBounds = OnDevice;
INSTANTIATE_TEST_SUITE_P(Device, FilterBounds, ::testing::Values("cuda"),
                         [](const auto& device) { return device.param; });

TEST_P(FilterBounds, HoldForEverySquareThatAFloatCanBe) {
  Context context(Config{});
  const gpu::Selection selection(0);
  const Buffer tight = gpu::to_device(context.budget(0), std::vector<unsigned>{0}, "a count");
  const Index squares = Index{bits_as<unsigned>(HUGE_VALF)} + 1;
  gpu::launch(count_tight_bounds, gpu::grid_for(squares), squares, tight.data<unsigned>());
  EXPECT_EQ(gpu::to_host(tight.data<unsigned>(), 1).front(), 0U);
}

}  // namespace
}  // namespace orefold::testing
