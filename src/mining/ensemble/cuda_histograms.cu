#include "mining/ensemble/cuda_histograms.cuh"

namespace orefold::ensemble {
namespace {

constexpr int filling_threads = 512;

/// A thread adds a word of one row's bins at a time, so a row takes eight threads.
constexpr int word_bins = sizeof(std::uint32_t);
constexpr int row_threads = block_columns / word_bins;
constexpr int rows_at_once = filling_threads / row_threads;

/// A thread loads so many rows before it adds any, to hide the time that their bins take to arrive.
constexpr int rows_in_flight = 4;

static_assert(block_columns == gpu::warp_size);

/// Returns a word with the next bins of a row that has `width` columns left.
template <bool is_aligned>
__device__ std::uint32_t load_bins(const std::uint8_t* bins, Index width) {
  if constexpr (is_aligned) return __ldg(reinterpret_cast<const std::uint32_t*>(bins));
  std::uint32_t word = 0;
  for (int at = 0; at < word_bins; ++at) word |= at < width ? std::uint32_t{__ldg(bins + at)} << 8 * at : 0;
  return word;
}

/// Adds rows to the packed sums of four columns. The rows of a warp take them in different orders, so that no two lanes
/// meet in a bank. Shared memory has no quick addition of 64 bits, so the halves of a sum lie apart.
template <bool is_aligned>
__device__ void add_to_columns(const HistogramRun& run, const std::uint8_t* bins, Index stride, Index width,
                               unsigned* lows) {
  const auto count = static_cast<int>(run.count);
  for (int first = threadIdx.x / row_threads; first < count; first += rows_at_once * rows_in_flight) {
    QuantisedRow rows[rows_in_flight];
    std::uint32_t words[rows_in_flight];
#pragma unroll
    for (int at = 0; at < rows_in_flight; ++at) rows[at] = run.rows[min(first + at * rows_at_once, count - 1)];
#pragma unroll
    for (int at = 0; at < rows_in_flight; ++at) words[at] = load_bins<is_aligned>(bins + rows[at].row * stride, width);
#pragma unroll
    for (int at = 0; at < rows_in_flight; ++at) {
      if (first + at * rows_at_once >= count) break;
      const PackedSums packed = rows[at].packed();
      const auto low = static_cast<unsigned>(packed);
#pragma unroll
      for (unsigned step = 0; step < word_bins; ++step) {
        const unsigned column = (step + threadIdx.x / row_threads) % word_bins;
        unsigned* cell = lows + (words[at] >> 8 * column & 0xFF) * block_columns + column;
        const unsigned carry = atomicAdd(cell, low) + low < low ? 1 : 0;
        atomicAdd(cell + most_block_cells, static_cast<unsigned>(packed >> 32) + carry);
      }
    }
  }
}

/// A thread block takes one chunk and one column block. Each column has its own bank of shared memory.
template <bool is_aligned>
__global__ void __launch_bounds__(filling_threads, 3)
    fill_histograms(DeviceLayout layout, DeviceBins bins, const HistogramRun* chunks, Index chunk_count) {
  extern __shared__ unsigned halves[];
  const Index blocks = divide_up(layout.columns, block_columns);
  for (Index task = blockIdx.x; task < chunk_count * blocks; task += gridDim.x) {
    const HistogramRun chunk = chunks[task / blocks];
    const Index first = task % blocks * block_columns;
    for (int item = threadIdx.x; item < 2 * most_block_cells; item += filling_threads) halves[item] = 0;
    __syncthreads();
    const int own = threadIdx.x % row_threads * word_bins;
    if (const Index width = layout.columns - first - own; width > 0)
      add_to_columns<is_aligned>(chunk, bins.of(0, first + own), bins.row_stride, width, halves + own);
    __syncthreads();
    const Index column = first + gpu::lane();
    for (int cell = threadIdx.x; cell < most_block_cells && column < layout.columns; cell += filling_threads) {
      const Sums sums = unpacked(Index{halves[most_block_cells + cell]} << 32 | halves[cell]);
      if (sums.rows == 0) continue;
      auto* out = reinterpret_cast<unsigned long long*>(chunk.words) + layout.tile_starts[column / tile_columns] +
                  cell / gpu::warp_size * tile_columns + column % tile_columns;
      atomicAdd(out, sums.gradient);
      atomicAdd(out + layout.cells, sums.hessian);
      atomicAdd(out + 2 * layout.cells, sums.rows);
    }
    __syncthreads();
  }
}

}  // namespace

void add_runs(gpu::LaunchBatch& batch, const DeviceLayout& layout, const DeviceBins& bins,
              std::span<const HistogramRun> runs) {
  // Chunks are short enough to fill the GPU, and long enough to repay writing out their sums.
  constexpr Index wanted_tasks = 256;
  constexpr Index least_chunk_rows = 1024;
  const Index blocks = divide_up(layout.columns, block_columns);
  Index rows = 0;
  for (const HistogramRun& run : runs) rows += run.count;
  const Index length = std::clamp(rows * blocks / wanted_tasks, least_chunk_rows, most_packed_rows);
  std::vector<HistogramRun> chunks;
  for (const HistogramRun& run : runs) {
    for (Index first = 0; first < run.count; first += length)
      chunks.push_back({run.rows + first, std::min(length, run.count - first), run.words});
  }
  const gpu::Grid grid{std::ssize(chunks) * blocks, filling_threads, most_block_cells * Index{sizeof(PackedSums)}};
  const bool is_aligned = (reinterpret_cast<std::uintptr_t>(bins.first) | bins.row_stride) % word_bins == 0;
  batch.add([=, listed = batch(chunks), count = std::ssize(chunks)] {
    gpu::launch(is_aligned ? fill_histograms<true> : fill_histograms<false>, grid, layout, bins, listed, count);
  });
}

}  // namespace orefold::ensemble
