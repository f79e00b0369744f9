#include "mining/mixture/pass.hpp"
#include "mining/mixture/tile_moments.cuh"

namespace orefold::mixture {
namespace {

/// A larger tile lies in global memory, where the caches serve it.
constexpr Index most_shared_bytes = Index{94} << 10;

/// The whitening of all components without correlation, in device memory.
template <class T>
struct WhiteningTable {
  const Whitening<T>* entries = nullptr;  // These are [group of components][column].
  int size = 0;
  bool is_fused = false;
};

/// Returns whether every mean lies within so few deviations of zero that rounding a fused offset costs no digit that
/// counts.
bool can_fuse(const MomentPass& pass, double most_deviations) {
  for (std::size_t index = 0; index < pass.means.size(); ++index) {
    if (std::abs(pass.means[index] * pass.factors[index]) > most_deviations) return false;
  }
  return true;
}

template <class T>
std::vector<Whitening<T>> whitenings_of(const MomentPass& pass, bool is_fused) {
  const Index components = std::ssize(pass.peaks);
  const Index columns = std::ssize(pass.means) / components + 1;  // The spare entry puts two groups in different banks.
  std::vector<Whitening<T>> entries(pass.correlated ? 0 : components / 4 * columns);
  for (Index index = 0; index < std::ssize(pass.means) && !pass.correlated; ++index) {
    const Index component = index % components;
    Whitening<T>& entry = entries[component / 4 * columns + index / components];
    const T factor = entry.factors.at[component % 4] = static_cast<T>(pass.factors[index]);
    entry.offsets.at[component % 4] = static_cast<T>(pass.means[index] * (is_fused ? factor : 1));
  }
  return entries;
}

template <class T, bool correlated, bool on_chip>
__global__ void __launch_bounds__(CudaTile<T, correlated>::threads, CudaTile<T, correlated>::blocks_per_multiprocessor)
    add_tiles(const __grid_constant__ GaussiansView<T> model, WhiteningTable<T> table, Block block,
              gpu::TilesView tiles) {
  using Rows = CudaTile<T, correlated>;
  extern __shared__ float4 shared[];
  T* lines = on_chip ? reinterpret_cast<T*>(shared) : reinterpret_cast<T*>(tiles.scratch());
  for (int item = threadIdx.x; item < Rows::lines(model) * Rows::stride; item += Rows::threads) lines[item] = 0;
  const Whitening<T>* whitenings = table.entries;
  if constexpr (on_chip) {
    auto* copy = reinterpret_cast<Whitening<T>*>(lines + Rows::lines(model) * Rows::stride);
    for (int item = threadIdx.x; item < table.size; item += Rows::threads) copy[item] = table.entries[item];
    whitenings = copy;
  }
  Rows tile(model, lines);
  const TileMoments<T, correlated> moments(tile, tiles.sums());
  for (Index first = tiles.first(block); first < block.rows; first += tiles.step()) {
    const T* rows = static_cast<const T*>(block.values) + first * model.columns;
    tile.count = static_cast<int>(min(Index{Rows::rows}, block.rows - first));
    __syncthreads();
    tile.load(rows);
    if (on_chip && first + tiles.step() + Rows::rows <= block.rows) {
      const T* next = rows + tiles.step() * model.columns;
      constexpr int line = 128 / sizeof(T);
      for (int item = line * threadIdx.x; item < Rows::rows * model.columns; item += line * Rows::threads)
        gpu::prefetch(next + item);
    }
    __syncthreads();
    if (model.shares_at_random) {
      tile.draw_responsibilities(block.first_row + first);
    } else if constexpr (correlated) {
      tile.find_correlated_densities();
    } else if (table.is_fused) {
      tile.template find_independent_densities<true>(whitenings);
    } else {
      tile.template find_independent_densities<false>(whitenings);
    }
    __syncthreads();
    tiles.add_log_likelihood(tile.normalise(block.weights != nullptr ? block.weights + first : nullptr));
    __syncthreads();
    moments.add();
  }
}

/// The CUDA step of a MomentPass.
template <class T, bool correlated>
class CudaMoments final : public Step {
  using Rows = CudaTile<T, correlated>;

 public:
  CudaMoments(const MomentPass& pass, Shard& shard)
      : tables_(gpu::to_device(shard.budget(), pass.tables<T>(), "the components")),
        model_(pass.view(tables_.data<T>())),
        is_fused_(!pass.correlated && can_fuse(pass, sizeof(T) == 4 ? 128 : 1 << 20)),
        entries_(whitenings_of<T>(pass, is_fused_)),
        whitenings_(gpu::to_device(shard.budget(), entries_, "the components")),
        tile_bytes_(Index{Rows::lines(model_)} * Rows::stride * sizeof(T)),
        shared_bytes_(tile_bytes_ + std::ssize(entries_) * Index{sizeof(Whitening<T>)}),
        kernel_(is_on_chip() ? add_tiles<T, correlated, true> : add_tiles<T, correlated, false>),
        sums_(shard, reinterpret_cast<const void*>(kernel_), {0, Rows::threads, is_on_chip() ? shared_bytes_ : 0},
              Rows::rows, pass.size(), is_on_chip() ? 0 : tile_bytes_) {}

  Needs needs() const override { return {Rows::rows}; }

  void process(const Block& block, Reduction& /*reduction*/) override {
    const WhiteningTable<T> table{whitenings_.data<Whitening<T>>(), static_cast<int>(entries_.size()), is_fused_};
    gpu::launch(kernel_, sums_.grid(), model_, table, block, sums_.view());
  }

  void finish(Reduction& reduction) override { sums_.finish(reduction); }

 private:
  using Kernel = void (*)(GaussiansView<T>, WhiteningTable<T>, Block, gpu::TilesView);

  bool is_on_chip() const { return shared_bytes_ <= most_shared_bytes; }

  Buffer tables_;
  GaussiansView<T> model_;
  bool is_fused_;
  std::vector<Whitening<T>> entries_;
  Buffer whitenings_;
  Index tile_bytes_;
  Index shared_bytes_;
  Kernel kernel_;
  gpu::TileSums sums_;
};

}  // namespace

std::unique_ptr<Step> cuda_step(const MomentPass& pass, Shard& shard) {
  return visit_real(shard.type(), [&]<class T>(T) -> std::unique_ptr<Step> {
    if (pass.correlated) return std::make_unique<CudaMoments<T, true>>(pass, shard);
    return std::make_unique<CudaMoments<T, false>>(pass, shard);
  });
}

}  // namespace orefold::mixture
