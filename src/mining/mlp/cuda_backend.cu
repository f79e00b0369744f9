// A step is four kernels, however deep the network. In the first, a thread block takes its tile of rows through every
// layer and back. In the second, it takes a patch of one layer's weights over a slice of the tiles.

#include "kernels/neural.hpp"
#include "mining/mlp/engine.hpp"
#include "mining/mlp/product.cuh"

namespace orefold::mlp {
namespace {

constexpr int gpu_tile_rows = product_width;

template <class T>
__device__ void fill_tile(const NetworkView& network, const Examples& examples, Goal goal, Index first, T* tile) {
  __shared__ const T* records[gpu_tile_rows];
  __syncthreads();
  if (const auto row = static_cast<int>(threadIdx.x); row < gpu_tile_rows) {
    const T* record = first + row < examples.count ? examples.record<T>(first + row) : nullptr;
    records[row] = neural::prepare_row<gpu_tile_rows>(network, goal, record, tile + row) ? record : nullptr;
  }
  __syncthreads();
  const Index items = network.inputs() * gpu_tile_rows;
  const T* record = records[threadIdx.x % gpu_tile_rows];
#pragma unroll 4
  for (Index item = threadIdx.x; item < items; item += product_threads) {
    tile[item] = record != nullptr ? record[item / gpu_tile_rows] : 0;
  }
}

/// Going backwards, it sets the deltas of the layer below.
template <class T>
__device__ void cross_layer(const NetworkView& network, int depth, bool is_forwards, T* tile, Product<T>& product) {
  const Layer layer = network.layers[depth];
  const T* first = static_cast<const T*>(network.parameters) + layer.first_parameter;
  const Factors<T> weights =
      is_forwards ? Factors<T>{first, layer.units, layer.width, 1} : Factors<T>{first, layer.width - 1, 1, layer.width};
  const Factors<T> lines{tile + (is_forwards ? layer.input_line : layer.delta_line) * gpu_tile_rows, gpu_tile_rows, 1,
                         gpu_tile_rows};
  T* out = tile + (is_forwards ? layer.output_line : network.layers[depth - 1].delta_line) * gpu_tile_rows;
  for (Index unit = 0; unit < weights.count; unit += product_height) {
    product.multiply(weights.from(unit), lines, is_forwards ? layer.width : layer.units,
                     [&](int own, int row, T sum) { out[(unit + own) * gpu_tile_rows + row] = sum; });
  }
  __syncthreads();
  if (is_forwards && depth + 1 == network.depth) return;
  const T* inputs = tile + layer.input_line * gpu_tile_rows;
  neural::visit_activation(network.activation, [&](auto kind) {
    constexpr Activation activation = decltype(kind)::value;
    constexpr int abreast = 8;
    const Index items = weights.count * gpu_tile_rows;
    for (Index start = threadIdx.x; start < items; start += abreast * product_threads) {
      T values[abreast];
#pragma unroll
      for (int turn = 0; turn < abreast; ++turn) {
        const Index item = start + turn * product_threads;
        if (item >= items) continue;
        values[turn] = is_forwards ? neural::activated<activation>(out[item])
                                   : neural::sloped<activation>(out[item], inputs[item]);
      }
#pragma unroll
      for (int turn = 0; turn < abreast; ++turn) {
        if (start + turn * product_threads < items) out[start + turn * product_threads] = values[turn];
      }
    }
  });
}

template <class T>
__global__ void __launch_bounds__(product_threads)
    sweep_tiles(const __grid_constant__ NetworkView network, const __grid_constant__ Examples examples, Goal goal) {
  __shared__ Product<T> product;
  for (Index first = Index{blockIdx.x} * gpu_tile_rows; first < examples.count;
       first += Index{gridDim.x} * gpu_tile_rows) {
    T* tile = static_cast<T*>(network.tiles) + first * network.tile_lines;
    fill_tile(network, examples, goal, first, tile);
    const int crossings = goal == Goal::gradient ? 2 * network.depth - 1 : network.depth;
    for (int crossing = 0; crossing < crossings; ++crossing) {
      const bool is_forwards = crossing < network.depth;
      cross_layer(network, is_forwards ? crossing : crossings - crossing, is_forwards, tile, product);
      const Index row = threadIdx.x;
      if (crossing + 1 != network.depth || row >= gpu_tile_rows) continue;
      const neural::Head<T, 1, gpu_tile_rows> head(network, tile + row);
      if (goal == Goal::gradient || goal == Goal::tallies) head.judge();
      if (first + row >= examples.count) continue;
      neural::answer_row<T>(head, 0, goal, examples.answers, examples.first + first + row, network.answers);
    }
  }
}

struct Patch {
  Index layer;
  Index first_unit;
  Index first_input;
};

/// Each slice of the swept tiles has its own copy of the sums.
struct Slices {
  const Patch* patches;
  Index patch_count;
  Index tiles;
  Index slice_tiles;
  void* sums;

  OREFOLD_SHARED Index count() const { return divide_up(tiles, slice_tiles); }
};

template <class T>
__global__ void __launch_bounds__(product_threads, 8 / sizeof(T))
    multiply_patches(const __grid_constant__ NetworkView network, const __grid_constant__ Slices slices) {
  __shared__ Product<T> product;
  const Index tile_size = network.tile_lines * gpu_tile_rows;
  for (Index task = blockIdx.x; task < slices.count() * slices.patch_count; task += gridDim.x) {
    const Patch patch = slices.patches[task % slices.patch_count];
    const Layer layer = network.layers[patch.layer];
    const Index slice = task / slices.patch_count;
    const Index first_tile = slice * slices.slice_tiles;
    const T* lines = static_cast<const T*>(network.tiles) + first_tile * tile_size;
    const Factors<T> deltas{lines + layer.delta_line * gpu_tile_rows, layer.units, gpu_tile_rows, 1, tile_size};
    const Factors<T> inputs{lines + layer.input_line * gpu_tile_rows, layer.width, gpu_tile_rows, 1, tile_size};
    T* out = static_cast<T*>(slices.sums) + slice * (network.size + tally_count) + layer.first_parameter +
             patch.first_unit * layer.width + patch.first_input;
    product.multiply(deltas.from(patch.first_unit), inputs.from(patch.first_input),
                     std::min(slices.slice_tiles, slices.tiles - first_tile) * gpu_tile_rows,
                     [&](int unit, int input, T sum) { out[unit * layer.width + input] = sum; });
  }
}

template <class T>
void add_slices(const NetworkView& network, const Slices& slices, Index first, bool adds) {
  const Index size = network.size + tally_count;
  gpu::for_items<1>(size - first, [=, count = slices.count()] __device__(Index item) {
    double sum = adds ? network.sums[first + item] : 0;
#pragma unroll 8
    for (Index slice = 0; slice < count; ++slice)
      sum += static_cast<const T*>(slices.sums)[slice * size + first + item];
    network.sums[first + item] = sum;
  });
}

template <class T>
void update_on_gpu(const NetworkView& network, const Update& update) {
  gpu::for_items<1>(std::max<Index>(network.size, tally_count), [=] __device__(Index item) {
    if (item < tally_count) network.totals[item] += network.sums[network.size + item];
    if (item >= network.size || network.sums[network.size + weight_tally] == 0) return;
    const neural::Stepper<T> stepper(network, update);
    T& parameter = static_cast<T*>(network.parameters)[item];
    T* moments = static_cast<T*>(network.moments) + item;
    const T slope = stepper.slope(network.sums[item], parameter, network.is_weight[item]);
    if (update.is_adam) return stepper.adam(slope, parameter, moments[0], moments[network.size]);
    stepper.sgd(slope, parameter, moments[0]);
  });
}

template <class T>
class CudaBackend final : public Backend {
 public:
  CudaBackend(Context& context, Place gpu, const Shape& shape, Goal goal, Index most_rows) : context_(context) {
    constexpr Index most_bytes = Index{128} << 20;
    const Index affordable = most_bytes / (shape.tile_lines() * Index{sizeof(T)});
    span_rows_ = round_up(std::clamp<Index>(affordable, 1, Index{1} << 14), gpu_tile_rows);
    if (goal != Goal::gradient) return;
    // The tallies come first, as they are sometimes all that is wanted.
    const std::vector<Layer> layers = shape.layers();
    std::vector<Patch> patches;
    for (Index layer = std::ssize(layers) - 1; layer >= 0; --layer) {
      for (Index unit = 0; unit < layers[layer].units; unit += product_height) {
        for (Index input = 0; input < layers[layer].width; input += product_width)
          patches.push_back({layer, unit, input});
      }
    }
    patch_count_ = std::ssize(patches);
    patches_ = gpu::to_device(context.budget(gpu), patches, "the network");
    const Index slices = std::min(most_slices(), divide_up(std::min(most_rows, span_rows_), gpu_tile_rows));
    slice_sums_ =
        context.budget(gpu).allocate(slices * (shape.parameters() + tally_count) * Index{sizeof(T)}, "the network");
  }

  Index tile_rows() const override { return gpu_tile_rows; }
  Index span_rows() const override { return span_rows_; }

  void sweep(const NetworkView& network, const Examples& examples, Goal goal, bool adds) override {
    const Index tiles = divide_up(examples.count, gpu_tile_rows);
    pace(std::max<Index>(tiles, 128) * gpu_tile_rows * network.size);
    gpu::launch(sweep_tiles<T>, {tiles, product_threads}, network, examples, goal);
    if (goal != Goal::gradient && goal != Goal::tallies) return;
    const Slices slices{patches_.data<Patch>(), goal == Goal::gradient ? patch_count_ : 1, tiles,
                        divide_up(tiles, most_slices()), slice_sums_.data()};
    gpu::launch(multiply_patches<T>, {slices.count() * slices.patch_count, product_threads}, network, slices);
    add_slices<T>(network, slices, goal == Goal::gradient ? 0 : network.size, adds);
  }

  void update(const NetworkView& network, const Update& update) override { update_on_gpu<T>(network, update); }

 private:
  /// Enough to give every multiprocessor a few patches.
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
  Index span_rows_ = 0;
  Index patch_count_ = 1;
  Buffer patches_;
  Buffer slice_sums_;
  Index queued_ = 0;
};

}  // namespace

std::unique_ptr<Backend> cuda_backend(Context& context, Place gpu, const Shape& shape, Goal goal, Index most_rows) {
  return visit_real(shape.type, [&]<class T>(T) -> std::unique_ptr<Backend> {
    return std::make_unique<CudaBackend<T>>(context, gpu, shape, goal, most_rows);
  });
}

}  // namespace orefold::mlp
