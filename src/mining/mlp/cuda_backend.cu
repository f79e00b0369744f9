// An optimiser step is four kernels, however deep the network. In the first, a thread block takes its tile of rows
// through every layer and back. In the second, it takes a patch of one layer's weights over a slice of the tiles.
// Sparse rows add one kernel before these, and one after.

#include "kernels/neural.hpp"
#include "mining/mlp/gemm.cuh"
#include "mining/mlp/network.hpp"
#include "mining/mlp/sparse_layer.cuh"

namespace orefold::mlp {
namespace {

constexpr int cuda_tile_rows = gemm_width;
static_assert(cuda_tile_rows == gpu::warp_size, "The sparse kernels give a tile's rows to a warp's lanes.");

template <class T>
__device__ void fill_tile(const NetworkView& network, const Examples& examples, SweepGoal goal, Index first, T* tile) {
  __shared__ const T* records[cuda_tile_rows];
  __syncthreads();
  if (const auto row = static_cast<int>(threadIdx.x); row < cuda_tile_rows) {
    const T* record = first + row < examples.count ? examples.record<T>(first + row) : nullptr;
    records[row] = neural::prepare_row<cuda_tile_rows>(network, goal, record, tile + row) ? record : nullptr;
  }
  __syncthreads();
  const Index items = network.dense_inputs() * cuda_tile_rows;
  const T* record = records[threadIdx.x % cuda_tile_rows];
#pragma unroll 4
  for (Index item = threadIdx.x; item < items; item += gemm_threads) {
    tile[item] = record != nullptr ? record[item / cuda_tile_rows] : 0;
  }
}

/// Takes a tile through one layer. Going backwards, it sets the deltas of the layer below.
template <class T>
__device__ void propagate_layer(const NetworkView& network, int depth, bool is_forwards, T* tile, BlockGemm<T>& gemm) {
  const Layer layer = network.layers[depth];
  const T* first = static_cast<const T*>(network.parameters) + layer.first_parameter;
  const GemmOperand<T> weights = is_forwards ? GemmOperand<T>{first, layer.units, layer.width, 1}
                                             : GemmOperand<T>{first, layer.width - 1, 1, layer.width};
  const GemmOperand<T> lines{tile + (is_forwards ? layer.input_line : layer.delta_line) * cuda_tile_rows,
                             cuda_tile_rows, 1, cuda_tile_rows};
  T* out = tile + (is_forwards ? layer.output_line : network.layers[depth - 1].delta_line) * cuda_tile_rows;
  const bool is_multiplied = depth == 0 && network.is_sparse();
  for (Index unit = 0; unit < weights.count && !is_multiplied; unit += gemm_height) {
    gemm.multiply(weights.from(unit), lines, is_forwards ? layer.width : layer.units,
                  [&](int own, int row, T sum) { out[(unit + own) * cuda_tile_rows + row] = sum; });
  }
  __syncthreads();
  if (is_forwards && depth + 1 == network.depth) return;
  const T* inputs = tile + layer.input_line * cuda_tile_rows;
  neural::visit_activation(network.activation, [&](auto kind) {
    constexpr Activation activation = decltype(kind)::value;
    constexpr int unroll = 8;
    const Index items = weights.count * cuda_tile_rows;
    for (Index start = threadIdx.x; start < items; start += unroll * gemm_threads) {
      T values[unroll];
#pragma unroll
      for (int turn = 0; turn < unroll; ++turn) {
        const Index item = start + turn * gemm_threads;
        if (item >= items) continue;
        values[turn] = is_forwards ? neural::activated<activation>(out[item])
                                   : neural::times_derivative<activation>(out[item], inputs[item]);
      }
#pragma unroll
      for (int turn = 0; turn < unroll; ++turn) {
        if (start + turn * gemm_threads < items) out[start + turn * gemm_threads] = values[turn];
      }
    }
  });
}

template <class T>
__global__ void __launch_bounds__(gemm_threads) sweep_tiles(const __grid_constant__ NetworkView network,
                                                            const __grid_constant__ Examples examples, SweepGoal goal) {
  __shared__ BlockGemm<T> gemm;
  for (Index first = Index{blockIdx.x} * cuda_tile_rows; first < examples.count;
       first += Index{gridDim.x} * cuda_tile_rows) {
    T* tile = static_cast<T*>(network.tiles) + first * network.tile_lines;
    fill_tile(network, examples, goal, first, tile);
    const int crossings = goal == SweepGoal::gradient ? 2 * network.depth - 1 : network.depth;
    for (int crossing = 0; crossing < crossings; ++crossing) {
      const bool is_forwards = crossing < network.depth;
      propagate_layer(network, is_forwards ? crossing : crossings - crossing, is_forwards, tile, gemm);
      const Index row = threadIdx.x;
      if (crossing + 1 != network.depth || row >= cuda_tile_rows) continue;
      const neural::OutputLayer<T, 1, cuda_tile_rows> output_layer(network, tile + row);
      if (goal == SweepGoal::gradient || goal == SweepGoal::stats) output_layer.compute_loss();
      if (first + row >= examples.count) continue;
      neural::write_prediction<T>(output_layer, 0, goal, examples.answers, examples.first + first + row,
                                  network.answers);
    }
  }
}

/// A rectangle of one layer's weights, whose gradients one thread block computes.
struct WeightPatch {
  Index layer;
  Index first_unit;
  Index first_input;
};

/// A split of the swept tiles into slices, each of which has its own copy of the gradient sums.
struct TileSlices {
  const WeightPatch* patches;
  Index patch_count;
  Index tiles;
  Index slice_tiles;
  void* sums;
  Index first_parameter;  ///< A slice has no sums for the weights of a SparseLayer, which come before this.

  OREFOLD_SHARED Index count() const { return divide_up(tiles, slice_tiles); }
};

template <class T>
__global__ void __launch_bounds__(gemm_threads, 8 / sizeof(T))
    multiply_patches(const __grid_constant__ NetworkView network, const __grid_constant__ TileSlices slices) {
  __shared__ BlockGemm<T> gemm;
  const Index tile_size = network.tile_lines * cuda_tile_rows;
  for (Index task = blockIdx.x; task < slices.count() * slices.patch_count; task += gridDim.x) {
    const WeightPatch patch = slices.patches[task % slices.patch_count];
    const Layer layer = network.layers[patch.layer];
    const Index slice = task / slices.patch_count;
    const Index first_tile = slice * slices.slice_tiles;
    const T* lines = static_cast<const T*>(network.tiles) + first_tile * tile_size;
    const GemmOperand<T> deltas{lines + layer.delta_line * cuda_tile_rows, layer.units, cuda_tile_rows, 1, tile_size};
    const GemmOperand<T> inputs{lines + layer.input_line * cuda_tile_rows, layer.width, cuda_tile_rows, 1, tile_size};
    T* out = static_cast<T*>(slices.sums) + slice * (network.size + stat_count - slices.first_parameter) +
             (layer.first_parameter - slices.first_parameter) + patch.first_unit * layer.width + patch.first_input;
    gemm.multiply(deltas.from(patch.first_unit), inputs.from(patch.first_input),
                  std::min(slices.slice_tiles, slices.tiles - first_tile) * cuda_tile_rows,
                  [&](int unit, int input, T sum) { out[unit * layer.width + input] = sum; });
  }
}

template <class T>
void add_slices(const NetworkView& network, const TileSlices& slices, Index first, bool adds) {
  const Index size = network.size + stat_count - slices.first_parameter;
  gpu::for_items<1>(network.size + stat_count - first, [=, count = slices.count()] __device__(Index item) {
    double sum = adds ? network.sums[first + item] : 0;
#pragma unroll 8
    for (Index slice = 0; slice < count; ++slice)
      sum += static_cast<const T*>(slices.sums)[slice * size + first + item - slices.first_parameter];
    network.sums[first + item] = sum;
  });
}

template <class T>
void update_on_gpu(const NetworkView& network, const UpdateSettings& update) {
  gpu::for_items<1>(std::max<Index>(network.size, stat_count), [=] __device__(Index item) {
    if (item < stat_count) network.totals[item] += network.sums[network.size + item];
    if (item >= network.size || network.sums[network.size + weight_stat] == 0) return;
    const neural::Optimiser<T> optimiser(network, update);
    T& parameter = static_cast<T*>(network.parameters)[item];
    T* moments = static_cast<T*>(network.moments) + item;
    const T gradient = optimiser.gradient(network.sums[item], parameter, network.is_weight[item]);
    if (update.is_adam) return optimiser.adam(gradient, parameter, moments[0], moments[network.size]);
    optimiser.sgd(gradient, parameter, moments[0]);
  });
}

template <class T>
class CudaBackend final : public Backend {
 public:
  CudaBackend(Context& context, Place gpu, const NetworkShape& shape, SweepGoal goal, Index most_rows)
      : context_(context),
        first_units_(shape.layers().front().units),
        sparse_weights_(shape.sparse_weights()),
        row_work_(shape.row_work()) {
    constexpr Index most_bytes = Index{128} << 20;
    const Index affordable = most_bytes / (shape.tile_lines() * Index{sizeof(T)});
    // A span of sparse rows is shorter, as it may need a copy of its entries.
    span_rows_ = round_up(std::clamp<Index>(affordable, 1, shape.is_sparse ? 4096 : 16384), cuda_tile_rows);
    if (goal != SweepGoal::gradient) return;
    // The batch statistics come first, as they are sometimes all that is wanted.
    const std::vector<Layer> layers = shape.layers();
    std::vector<WeightPatch> patches;
    for (Index layer = std::ssize(layers) - 1; layer >= 0; --layer) {
      for (Index unit = 0; unit < layers[layer].units; unit += gemm_height) {
        for (Index input = 0; input < layers[layer].width; input += gemm_width) patches.push_back({layer, unit, input});
      }
    }
    patch_count_ = std::ssize(patches);
    patches_ = gpu::to_device(context.budget(gpu), patches, "the network");
    const Index slices = std::min(most_slices(), divide_up(std::min(most_rows, span_rows_), cuda_tile_rows));
    slice_sums_ = context.budget(gpu).allocate(
        slices * (shape.parameters() + stat_count - sparse_weights_) * Index{sizeof(T)}, "the network");
  }

  Index tile_rows() const override { return cuda_tile_rows; }
  Index span_rows() const override { return span_rows_; }

  void sweep(const NetworkView& network, const Examples& examples, SweepGoal goal, bool adds) override {
    const Index tiles = divide_up(examples.count, cuda_tile_rows);
    pace(std::max<Index>(tiles, 128) * cuda_tile_rows * row_work_);
    if (network.is_sparse()) multiply_sparse_rows<T>(network, examples, goal, first_units_);
    gpu::launch(sweep_tiles<T>, {tiles, gemm_threads}, network, examples, goal);
    if (goal != SweepGoal::gradient && goal != SweepGoal::stats) return;
    const TileSlices slices{patches_.data<WeightPatch>(),
                            goal == SweepGoal::gradient ? patch_count_ : 1,
                            tiles,
                            divide_up(tiles, most_slices()),
                            slice_sums_.data(),
                            sparse_weights_};
    gpu::launch(multiply_patches<T>, {slices.count() * slices.patch_count, gemm_threads}, network, slices);
    add_slices<T>(network, slices, goal == SweepGoal::gradient ? sparse_weights_ : network.size, adds);
    if (goal != SweepGoal::gradient || !network.is_sparse()) return;
    if (!adds) gpu::clear(network.sums, sparse_weights_ * Index{sizeof(double)});
    add_sparse_gradients<T>(network, examples);
  }

  void update(const NetworkView& network, const UpdateSettings& update) override { update_on_gpu<T>(network, update); }

 private:
  /// Returns enough slices to give every multiprocessor a few patches.
  Index most_slices() const { return std::clamp<Index>(384 / patch_count_, 1, 64); }

  /// Keeps the queue to about a tenth of a second, so that a cancellation has little to wait for.
  void pace(Index work) {
    queued_ += work;
    if (queued_ > Index{1} << 37) {
      gpu::wait();
      queued_ = 0;
    }
    context_.poll();
  }

  Context& context_;
  Index first_units_;
  Index sparse_weights_;
  Index row_work_;
  Index span_rows_ = 0;
  Index patch_count_ = 1;
  Buffer patches_;
  Buffer slice_sums_;
  Index queued_ = 0;
};

}  // namespace

std::unique_ptr<Backend> cuda_backend(Context& context, Place gpu, const NetworkShape& shape, SweepGoal goal,
                                      Index most_rows) {
  return visit_real(shape.type, [&]<class T>(T) -> std::unique_ptr<Backend> {
    return std::make_unique<CudaBackend<T>>(context, gpu, shape, goal, most_rows);
  });
}

}  // namespace orefold::mlp
