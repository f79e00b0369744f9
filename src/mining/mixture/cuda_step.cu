#include "mining/mixture/pass.hpp"
#include "mining/mixture/tile_moments.cuh"

namespace orefold::mixture {
namespace {

/// A larger tile lies in global memory, where the caches serve it.
constexpr Index most_shared_bytes = Index{94} << 10;

template <class T, bool correlated, bool on_chip>
__global__ void __launch_bounds__(tile_threads, sizeof(T) == 4 ? 3 : 2)
    add_tiles(const __grid_constant__ GaussiansView<T> model, Block block, gpu::TilesView tiles) {
  extern __shared__ float4 shared[];
  T* lines = on_chip ? reinterpret_cast<T*>(shared) : reinterpret_cast<T*>(tiles.scratch());
  for (int item = threadIdx.x; item < Tile<T>::lines(model) * Tile<T>::stride; item += tile_threads) lines[item] = 0;
  for (Index first = tiles.first(block); first < block.rows; first += tiles.step()) {
    const T* rows = static_cast<const T*>(block.values) + first * model.columns;
    const auto count = static_cast<int>(min(Index{Tile<T>::rows}, block.rows - first));
    const Tile<T> tile{model, lines, lines + model.padded_columns() * Tile<T>::stride, count};
    __syncthreads();
    tile.load(rows);
    if (on_chip && first + tiles.step() + Tile<T>::rows <= block.rows) {
      const T* next = rows + tiles.step() * model.columns;
      constexpr int line = 128 / sizeof(T);
      for (int item = line * threadIdx.x; item < count * model.columns; item += line * tile_threads)
        gpu::prefetch(next + item);
    }
    __syncthreads();
    if (model.shares_at_random) {
      tile.draw_shares(block.first_row + first);
    } else if constexpr (correlated) {
      tile.weigh_correlated();
    } else {
      tile.weigh_independent();
    }
    __syncthreads();
    tiles.add_log_likelihood(tile.normalise(block.weights != nullptr ? block.weights + first : nullptr));
    __syncthreads();
    TileMoments<T, correlated>(tile, tiles.sums()).add();
  }
}

template <class T>
class CudaMoments final : public Step {
 public:
  CudaMoments(const MomentPass& pass, Shard& shard)
      : tables_(gpu::to_device(shard.budget(), pass.tables<T>(), "the components")),
        model_(pass.view(tables_.data<T>())),
        tile_bytes_(Index{Tile<T>::lines(model_)} * Tile<T>::stride * sizeof(T)),
        kernel_(pass.correlated ? kernel_for<true>() : kernel_for<false>()),
        sums_(shard, reinterpret_cast<const void*>(kernel_), {0, tile_threads, is_on_chip() ? tile_bytes_ : 0},
              Tile<T>::rows, pass.size(), is_on_chip() ? 0 : tile_bytes_) {}

  Needs needs() const override { return {Tile<T>::rows}; }

  void process(const Block& block, Reduction& /*reduction*/) override {
    gpu::launch(kernel_, sums_.grid(), model_, block, sums_.view());
  }

  void finish(Reduction& reduction) override { sums_.finish(reduction); }

 private:
  using Kernel = void (*)(GaussiansView<T>, Block, gpu::TilesView);

  bool is_on_chip() const { return tile_bytes_ <= most_shared_bytes; }

  template <bool correlated>
  Kernel kernel_for() const {
    return is_on_chip() ? add_tiles<T, correlated, true> : add_tiles<T, correlated, false>;
  }

  Buffer tables_;
  GaussiansView<T> model_;
  Index tile_bytes_;
  Kernel kernel_;
  gpu::TileSums sums_;
};

}  // namespace

std::unique_ptr<Step> cuda_step(const MomentPass& pass, Shard& shard) {
  if (shard.type() == Scalar::float32) return std::make_unique<CudaMoments<float>>(pass, shard);
  return std::make_unique<CudaMoments<double>>(pass, shard);
}

}  // namespace orefold::mixture
