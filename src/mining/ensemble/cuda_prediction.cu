#include "core/cuda.cuh"
#include "mining/ensemble/shap.hpp"

namespace orefold::ensemble {
namespace {

template <class T>
__global__ void predict_rows(const __grid_constant__ FlatEnsembleView model, PredictionKind prediction,
                             const __grid_constant__ Block block) {
  for (Index row = gpu::first_item(); row < block.rows; row += gpu::item_step()) {
    write_prediction(model, prediction, RowMargins<T>(model, block, row), block, row);
  }
}

/// The threads' scratch arrays are interleaved, so that a warp's accesses are to adjacent words.
template <class T>
__global__ void explain_rows(const __grid_constant__ ShapView view, const __grid_constant__ Block block,
                             double* memory) {
  const ShapScratch scratch = ShapScratch::at(memory + gpu::first_item(), view.most_nodes, gpu::item_step());
  for (Index row = gpu::first_item(); row < block.rows; row += gpu::item_step()) {
    view.explain<1>(static_cast<const T*>(block.values) + row * block.columns, 1, scratch,
                    reinterpret_cast<double*>(block.output) + row * (view.columns + 1) * view.model.outputs);
  }
}

}  // namespace

std::unique_ptr<Step> cuda_step(const PredictionPass& pass, Shard& shard) {
  gpu::DeviceArrays arrays(shard.budget());
  const FlatEnsembleView model = pass.model.view(arrays);
  return step_from([model, prediction = pass.prediction, arrays = std::move(arrays)](const Block& block,
                                                                                     Reduction& /*reduction*/) {
    visit_real(block.type,
               [&]<class T>(T) { gpu::launch(predict_rows<T>, gpu::grid_for(block.rows), model, prediction, block); });
  });
}

std::unique_ptr<Step> cuda_step(const ShapPass& pass, Shard& shard) {
  constexpr int threads = 64;
  constexpr Index most_blocks = 2048;
  gpu::DeviceArrays arrays(shard.budget());
  const ShapView view = pass.view(arrays);
  const Index block_size = ShapScratch::size(view.most_nodes, view.columns) * threads;
  const Index affordable = shard.budget().available() / 8 / (block_size * Index{sizeof(double)});
  const Index blocks = std::clamp<Index>(std::min(affordable, divide_up(shard.rows(), threads)), 1, most_blocks);
  auto* memory = arrays.allocate<double>(blocks * block_size);
  return step_from([=, arrays = std::move(arrays)](const Block& block, Reduction& /*reduction*/) {
    visit_real(block.type, [&]<class T>(T) { gpu::launch(explain_rows<T>, {blocks, threads}, view, block, memory); });
  });
}

}  // namespace orefold::ensemble
