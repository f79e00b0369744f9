#include "core/cuda.cuh"
#include "mining/ensemble/resident_copy.hpp"

namespace orefold::ensemble {
namespace {

/// Points to the parts of a ResidentCopy.
struct CopiedRows {
  Index rows;
  Index stride;
  std::uint8_t* by_blocks;
  std::uint8_t* by_columns;
  double* responses;
  double* weights;
};

/// A thread copies one row's bins in one column block.
__global__ void copy_rows(const __grid_constant__ Block block, ObjectiveView objective, CopiedRows out) {
  for (Index task = gpu::first_item(); task < block.rows * divide_up(block.columns, block_columns);
       task += gpu::item_step()) {
    const Index row = task % block.rows;
    const Index first = task / block.rows * block_columns;
    const Index position = block.offset + row;
    const std::uint8_t* from = static_cast<const std::uint8_t*>(block.values) + row * block.columns + first;
    std::uint8_t* to = out.by_blocks + (first / block_columns * out.rows + position) * out.stride;
    for (Index column = 0; column < out.stride; ++column) {
      const bool is_padding = first + column >= block.columns;
      const std::uint8_t bin = is_padding ? 0 : __ldg(from + column);
      to[column] = bin;
      if (!is_padding) out.by_columns[(first + column) * out.rows + position] = bin;
    }
    if (first > 0) continue;
    out.responses[position] = ObjectiveView::response(block, row);
    if (out.weights != nullptr) out.weights[position] = objective.weight(block, row);
  }
}

__global__ void write_binned_rows(const __grid_constant__ Block block, ObjectiveView objective) {
  for (Index row = gpu::first_item(); row < block.rows; row += gpu::item_step())
    BinnedRowPass::write(objective, block, row);
}

}  // namespace

std::unique_ptr<Step> cuda_step(const BinnedRowPass& pass, Shard& shard) {
  gpu::DeviceArrays arrays(shard.budget());
  const ObjectiveView objective = pass.objective.view(arrays);
  return step_from([objective, arrays = std::move(arrays)](const Block& block, Reduction& /*reduction*/) {
    gpu::launch(write_binned_rows, gpu::grid_for(block.rows), block, objective);
  });
}

void ResidentCopy::copy_on_gpu(const ObjectiveView& objective, const Block& block) const {
  const CopiedRows out{rows_,
                       stride_,
                       by_blocks_.data<std::uint8_t>(),
                       by_columns_.data<std::uint8_t>(),
                       responses_.data<double>(),
                       weights_.data<double>()};
  gpu::launch(copy_rows, gpu::grid_for(block.rows * divide_up(block.columns, block_columns)), block, objective, out);
}

}  // namespace orefold::ensemble
