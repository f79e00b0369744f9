#include "core/cuda.cuh"
#include "mining/ensemble/shap.hpp"

namespace orefold::ensemble {
namespace {

/// On an H100, four trees at a time take two thirds of the time of one at a time.
constexpr Index trees_together = 4;

/// With `is_staged`, each thread first copies its row's inputs to shared memory.
template <class T, bool is_staged>
__global__ void predict_rows(const __grid_constant__ FlatEnsembleView model, PredictionKind prediction,
                             const __grid_constant__ Block block) {
  extern __shared__ InputKey staged[];
  for (Index row = gpu::first_item(); row < block.rows; row += gpu::item_step()) {
    if constexpr (is_staged) {
      model.stage(features_of<T>(block, row), staged + threadIdx.x, blockDim.x);
      const auto input_of = [](std::int32_t source) {
        return FlatEnsembleView::unstaged(staged[FlatNode::position_of(source) * blockDim.x + threadIdx.x], source);
      };
      write_prediction(model, prediction, row_margins<trees_together>(model, block, row, input_of), block, row);
    } else {
      write_prediction(model, prediction, row_margins<1>(model, block, row, model.inputs_of<T>(block, row)), block,
                       row);
    }
  }
}

/// The threads' scratch arrays are interleaved, so that a warp's accesses are to adjacent words. They are in shared
/// memory if `is_shared`, and otherwise in `memory`.
template <class T, bool is_shared>
__global__ void explain_rows(const __grid_constant__ ShapView view, const __grid_constant__ Block block,
                             double* memory) {
  extern __shared__ double shared[];
  double* own = (is_shared ? shared : memory + Index{blockIdx.x} * blockDim.x * view.scratch_size()) + threadIdx.x;
  const ShapScratch scratch = ShapScratch::at(own, view.model.used_count, view.levels, static_cast<int>(blockDim.x));
  for (Index row = gpu::first_item(); row < block.rows; row += gpu::item_step()) {
    view.explain<1, T>(block, row, 1, scratch);
  }
}

/// A thread block that needs more shared memory than this would leave too few warps at work.
constexpr Index most_block_bytes = Index{64} << 10;

}  // namespace

std::unique_ptr<Step> cuda_step(const PredictionPass& pass, Shard& shard) {
  constexpr int threads = 128;
  gpu::DeviceArrays arrays(shard.budget());
  const FlatEnsembleView model = pass.model.view(arrays);
  const Index bytes = model.used_count * threads * Index{sizeof(InputKey)};
  const bool is_staged = bytes <= most_block_bytes && model.tree_count * 4 > model.used_count;
  return step_from(
      [=, prediction = pass.prediction, arrays = std::move(arrays)](const Block& block, Reduction& /*reduction*/) {
        visit_feature_type(block, [&]<class T>(T) {
          gpu::launch(is_staged ? predict_rows<T, true> : predict_rows<T, false>,
                      {divide_up(block.rows, threads), threads, is_staged ? bytes : 0}, model, prediction, block);
        });
      });
}

std::unique_ptr<Step> cuda_step(const ShapPass& pass, Shard& shard) {
  constexpr int threads = gpu::warp_size;
  constexpr Index most_blocks = 8192;
  gpu::DeviceArrays arrays(shard.budget());
  const ShapView view = pass.view(arrays);
  const Index bytes = view.scratch_size() * threads * Index{sizeof(double)};
  const bool is_shared = bytes <= most_block_bytes / 2;
  const Index affordable = is_shared ? most_blocks : shard.budget().available() / 8 / bytes;
  const Index blocks = std::clamp<Index>(std::min(affordable, divide_up(shard.rows(), threads)), 1, most_blocks);
  double* memory = is_shared ? nullptr : arrays.allocate<double>(blocks * threads * view.scratch_size());
  return step_from([=, arrays = std::move(arrays)](const Block& block, Reduction& /*reduction*/) {
    visit_feature_type(block, [&]<class T>(T) {
      gpu::launch(is_shared ? explain_rows<T, true> : explain_rows<T, false>, {blocks, threads, is_shared ? bytes : 0},
                  view, block, memory);
    });
  });
}

}  // namespace orefold::ensemble
