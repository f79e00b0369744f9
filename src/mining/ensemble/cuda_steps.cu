#include "core/cuda.cuh"
#include "mining/ensemble/passes.hpp"

namespace orefold::ensemble {
namespace {

using Word = unsigned long long;

/// Updates the sums and the negated maxima of a pass in GPU memory.
struct DeviceTotals {
  Word* sums;
  long long* negated_maxima;

  /// A whole warp that names one slot makes a single addition.
  __device__ void add(Index slot, Index amount) const {
    int is_uniform = 0;
    if (__activemask() == gpu::all_lanes) __match_all_sync(gpu::all_lanes, static_cast<Word>(slot), &is_uniform);
    for (int distance = gpu::warp_size / 2; is_uniform != 0 && distance > 0; distance /= 2) {
      amount += __shfl_down_sync(gpu::all_lanes, amount, distance);
    }
    if (amount != 0 && (is_uniform == 0 || gpu::lane() == 0)) atomicAdd(sums + slot, static_cast<Word>(amount));
  }

  /// Few rows raise a maximum, so most only read it. A stale value costs no more than a needless update.
  __device__ void raise(Index slot, Index key) const {
    if (-key < __ldcg(negated_maxima + slot)) atomicMin(negated_maxima + slot, static_cast<long long>(-key));
  }
};

void reset_minima(long long* minima, Index count) {
  gpu::for_items(count, [=] __device__(Index slot) { minima[slot] = Min<Index>::top; });
}

/// Holds what the steps of all the passes have: the pass's lists and its totals on the GPU.
template <class P>
class TotallingStep : public Step {
 public:
  TotallingStep(const P& pass, Shard& shard)
      : pass_(pass),
        shard_(shard),
        arrays_(shard.budget()),
        rows_(pass.rows(arrays_, shard)),
        totals_{arrays_.allocate<Word>(pass.sum_count()), arrays_.allocate<long long>(pass.maximum_slots())} {
    gpu::clear(totals_.sums, pass.sum_count() * Index{sizeof(Word)});
    reset_minima(totals_.negated_maxima, pass.maximum_slots());
  }

  void finish(Reduction& reduction) override {
    Context& context = shard_.context();
    gpu::copy(reduction.get<Tallies>(0).overwrite(context), totals_.sums, pass_.sum_count() * Index{sizeof(Word)});
    gpu::copy(reduction.get<Minima>(1).overwrite(context), totals_.negated_maxima,
              pass_.maximum_slots() * Index{sizeof(Word)});
  }

 protected:
  const P& pass_;
  Shard& shard_;
  gpu::DeviceArrays arrays_;
  typename P::Rows rows_;
  DeviceTotals totals_;
};

template <class Rows>
__global__ void total_rows(const __grid_constant__ Rows rows, const __grid_constant__ Block block,
                           DeviceTotals totals) {
  for (Index row = gpu::first_item(); row < block.rows; row += gpu::item_step()) rows(block, row, totals);
}

template <class P>
struct PlainStep final : TotallingStep<P> {
  using TotallingStep<P>::TotallingStep;

  void process(const Block& block, Reduction& /*reduction*/) override {
    gpu::launch(total_rows<typename P::Rows>, gpu::grid_for(block.rows), this->rows_, block, this->totals_);
  }
};

/// Holds a row's slot, and its position among the block's rows of that slot.
struct RoutedRow {
  QuantisedRow quantised;
  std::int32_t slot;
  std::int32_t position;
};

/// Names some sorted rows of one slot. They are few enough for sums of 32 bits.
struct Chunk {
  static constexpr Index most_rows = Index{1} << 15;

  Index slot;
  Index first;
  Index end;
};

__global__ void route_rows(const __grid_constant__ HistogramPass::Rows rows, const __grid_constant__ Block block,
                           DeviceTotals totals, RoutedRow* routed, Index* counts) {
  for (Index row = gpu::first_item(); row < block.rows; row += gpu::item_step()) {
    RoutedRow own{};
    own.slot = rows(block, row, totals, own.quantised);
    if (own.slot >= 0) own.position = static_cast<std::int32_t>(gpu::count_up(counts + own.slot));
    routed[row] = own;
  }
}

__global__ void sort_rows(const RoutedRow* routed, Index count, const Index* starts, QuantisedRow* sorted) {
  for (Index row = gpu::first_item(); row < count; row += gpu::item_step()) {
    const RoutedRow own = routed[row];
    if (own.slot >= 0) sorted[starts[own.slot] + own.position] = own.quantised;
  }
}

/// A thread block fills two tiles for one chunk in shared memory, with a thread for each row and column.
constexpr Index shared_tiles = 2;
constexpr int shared_columns = shared_tiles * tile_columns;
constexpr int shared_cells = shared_columns * most_bins;

struct DeviceHistograms {
  Word* words;
  const Index* tile_starts;
  Index tiles;
  Index cells;
};

__global__ void fill_histograms(const __grid_constant__ Block block, const QuantisedRow* sorted, const Chunk* chunks,
                                Index chunk_count, DeviceHistograms out) {
  extern __shared__ int sums[];
  const Index groups = divide_up(out.tiles, shared_tiles);
  for (Index task = blockIdx.x; task < chunk_count * groups; task += gridDim.x) {
    const Chunk chunk = chunks[task / groups];
    const Index first_tile = task % groups * shared_tiles;
    const Index start = out.tile_starts[first_tile];
    const auto cells = static_cast<int>(out.tile_starts[std::min(first_tile + shared_tiles, out.tiles)] - start);
    for (int item = threadIdx.x; item < Cells::planes * shared_cells; item += blockDim.x) sums[item] = 0;
    __syncthreads();
    const Index column = first_tile * tile_columns + threadIdx.x % shared_columns;
    if (column < block.columns) {
      int* own = sums + (out.tile_starts[column / tile_columns] - start) + column % tile_columns;
      const std::uint8_t* bins = static_cast<const std::uint8_t*>(block.values) + column;
#pragma unroll 4
      for (Index at = chunk.first + threadIdx.x / shared_columns; at < chunk.end; at += blockDim.x / shared_columns) {
        const QuantisedRow row = sorted[at];
        int* cell = own + __ldg(bins + row.row * block.columns) * tile_columns;
        atomicAdd(cell, row.gradient);
        atomicAdd(cell + shared_cells, row.hessian);
        atomicAdd(cell + 2 * shared_cells, 1);
      }
    }
    __syncthreads();
    for (int cell = threadIdx.x; cell < cells; cell += blockDim.x) {
      for (Index plane = 0; plane < Cells::planes && sums[2 * shared_cells + cell] != 0; ++plane) {
        atomicAdd(out.words + (chunk.slot * Cells::planes + plane) * out.cells + start + cell,
                  static_cast<Word>(Index{sums[plane * shared_cells + cell]}));
      }
    }
    __syncthreads();
  }
}

/// Sorts a block's rows by their slots, so that a thread block fills one histogram at a time.
class CudaHistogramStep final : public TotallingStep<HistogramPass> {
 public:
  CudaHistogramStep(const HistogramPass& pass, Shard& shard)
      : TotallingStep(pass, shard),
        counts_(arrays_.allocate<Index>(pass.slot_count)),
        histograms_{arrays_.allocate<Word>(word_count()), arrays_(pass.layout.tile_starts), pass.layout.tiles(),
                    pass.layout.cells()} {
    gpu::clear(histograms_.words, word_count() * Index{sizeof(Word)});
  }

  void process(const Block& block, Reduction& /*reduction*/) override {
    gpu::DeviceArrays scratch(shard_.budget());
    auto* routed = scratch.allocate<RoutedRow>(block.rows);
    gpu::clear(counts_, pass_.slot_count * Index{sizeof(Index)});
    gpu::launch(route_rows, gpu::grid_for(block.rows), rows_, block, totals_, routed, counts_);
    std::vector<Index> starts{0};
    for (const Index count : gpu::to_host(counts_, pass_.slot_count)) starts.push_back(starts.back() + count);
    if (starts.back() == 0) return;
    const std::vector<Chunk> chunks = chunks_of(starts);
    auto* sorted = scratch.allocate<QuantisedRow>(starts.back());
    gpu::launch(sort_rows, gpu::grid_for(block.rows), routed, block.rows, scratch(starts), sorted);
    const gpu::Grid grid{std::ssize(chunks) * divide_up(histograms_.tiles, shared_tiles), 512,
                         Cells::planes * shared_cells * Index{sizeof(int)}};
    gpu::launch(fill_histograms, grid, block, sorted, scratch(chunks), std::ssize(chunks), histograms_);
  }

  void finish(Reduction& reduction) override {
    TotallingStep::finish(reduction);
    Context& context = shard_.context();
    gpu::download(context.pool(), shard_.place(), HistogramPass::histograms(reduction).words(context),
                  histograms_.words, word_count() * Index{sizeof(Word)});
  }

 private:
  Index word_count() const { return pass_.slot_count * Cells::planes * pass_.layout.cells(); }

  /// Chunks are short enough for there to be about a thousand tasks, and long enough to repay writing out their sums.
  std::vector<Chunk> chunks_of(const std::vector<Index>& starts) const {
    const Index length =
        std::clamp<Index>(starts.back() * histograms_.tiles / shared_tiles / 1024, 2048, Chunk::most_rows);
    std::vector<Chunk> chunks;
    for (Index slot = 0; slot < pass_.slot_count; ++slot) {
      for (Index first = starts[slot]; first < starts[slot + 1]; first += length)
        chunks.push_back({slot, first, std::min(first + length, starts[slot + 1])});
    }
    return chunks;
  }

  Index* counts_;
  DeviceHistograms histograms_;
};

}  // namespace

std::unique_ptr<Step> cuda_step(const TargetPass& pass, Shard& shard) {
  return std::make_unique<PlainStep<TargetPass>>(pass, shard);
}

std::unique_ptr<Step> cuda_step(const MeasuringPass& pass, Shard& shard) {
  return std::make_unique<PlainStep<MeasuringPass>>(pass, shard);
}

std::unique_ptr<Step> cuda_step(const DigitPass& pass, Shard& shard) {
  return std::make_unique<PlainStep<DigitPass>>(pass, shard);
}

std::unique_ptr<Step> cuda_step(const HistogramPass& pass, Shard& shard) {
  return std::make_unique<CudaHistogramStep>(pass, shard);
}

}  // namespace orefold::ensemble
