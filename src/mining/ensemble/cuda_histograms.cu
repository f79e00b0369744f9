#include "mining/ensemble/cuda_histograms.cuh"

namespace orefold::ensemble {
namespace {

constexpr int filling_threads = 512;
constexpr int filling_warps = filling_threads / gpu::warp_size;

/// A warp loads so many rows before it adds any, to hide the time that their bins take to arrive.
constexpr int rows_in_flight = 8;

static_assert(block_columns == gpu::warp_size);

/// Adds rows to one column's packed sums. Shared memory has no quick addition of 64 bits, so the halves lie apart.
__device__ void add_to_column(const HistogramRun& run, const std::uint8_t* bins, Index stride, unsigned* lows) {
  const auto count = static_cast<int>(run.count);
  for (int first = threadIdx.x / gpu::warp_size * rows_in_flight; first < count;
       first += filling_warps * rows_in_flight) {
    QuantisedRow rows[rows_in_flight];
    int cells[rows_in_flight];
#pragma unroll
    for (int at = 0; at < rows_in_flight; ++at) rows[at] = run.rows[min(first + at, count - 1)];
#pragma unroll
    for (int at = 0; at < rows_in_flight; ++at) cells[at] = __ldg(bins + rows[at].row * stride) * gpu::warp_size;
#pragma unroll
    for (int at = 0; at < rows_in_flight; ++at) {
      const PackedSums packed = first + at < count ? rows[at].packed() : 0;
      const auto low = static_cast<unsigned>(packed);
      const unsigned carry = atomicAdd(lows + cells[at], low) + low < low ? 1 : 0;
      atomicAdd(lows + most_block_cells + cells[at], static_cast<unsigned>(packed >> 32) + carry);
    }
  }
}

/// A thread block takes one chunk and one column block. Each lane has a column, and so a bank of shared memory.
__global__ void __launch_bounds__(filling_threads, 2)
    fill_histograms(DeviceLayout layout, DeviceBins bins, const HistogramRun* chunks, Index chunk_count) {
  extern __shared__ unsigned halves[];
  const Index blocks = divide_up(layout.columns, block_columns);
  for (Index task = blockIdx.x; task < chunk_count * blocks; task += gridDim.x) {
    const HistogramRun chunk = chunks[task / blocks];
    const Index column = task % blocks * block_columns + gpu::lane();
    for (int item = threadIdx.x; item < 2 * most_block_cells; item += filling_threads) halves[item] = 0;
    __syncthreads();
    if (column < layout.columns) add_to_column(chunk, bins.of(0, column), bins.row_stride, halves + gpu::lane());
    __syncthreads();
    for (int cell = threadIdx.x; cell < most_block_cells; cell += filling_threads) {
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

void add_runs(gpu::DeviceArrays& scratch, const DeviceLayout& layout, const DeviceBins& bins,
              std::span<const HistogramRun> runs) {
  // Chunks are short enough to fill the GPU, and long enough to repay writing out their sums.
  constexpr Index wanted_tasks = 512;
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
  gpu::launch(fill_histograms, grid, layout, bins, scratch(chunks), std::ssize(chunks));
}

}  // namespace orefold::ensemble
