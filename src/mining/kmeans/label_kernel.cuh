#pragma once

// This is the fused kernel behind `launch_labelling`. label_float.cu and label_double.cu each compile half of it.

#include "kernels/cuda/narrow_search.cuh"
#include "mining/kmeans/moves.cuh"

namespace orefold::kmeans {
namespace detail {

/// Labels each of a warp's undecided rows in float64.
template <class T>
__device__ void refine(const gpu::CentresView& centres, const T* rows, int row, gpu::FilterResult& result) {
  unsigned pending = __ballot_sync(all_lanes, row != no_row && result.gap == undecided);
  for (; pending != 0; pending &= pending - 1) {
    const int owner = __ffs(static_cast<int>(pending)) - 1;
    const Label label = nearest_exactly(centres, rows + Index{__shfl_sync(all_lanes, row, owner)} * centres.columns);
    if (lane() == owner) result = {label, 0};
  }
}

/// With 32 columns this kernel fills its 128 registers. A change that spills one costs 2 to 4%; `nvcc -Xptxas -v` shows
/// spills.
template <class T, class Search>
__global__ void __launch_bounds__(search_threads, Search::blocks_per_multiprocessor)
    label_rows(const __grid_constant__ gpu::CentresView centres, const __grid_constant__ LabelJob job,
               gpu::RowsView<T> values) {
  constexpr int per_thread = Search::rows_per_thread;
  extern __shared__ float4 shared[];
  __shared__ typename RowQueue<per_thread>::Storage queue_storage;
  RowQueue<per_thread> queue(job, queue_storage);
  Search search(centres, values, reinterpret_cast<float*>(shared));
  const gpu::BlockSums sums(job.sums, reinterpret_cast<unsigned*>(shared + Search::shared_bytes(centres) / 16));

  while (true) {
    int rows[per_thread];
    const bool has_rows = queue.take(rows);
    if (!(search.joins_warps() ? __syncthreads_or(has_rows) : has_rows)) break;

    Label previous[per_thread];
#pragma unroll
    for (int turn = 0; turn < per_thread; ++turn) {
      previous[turn] = job.has_previous && rows[turn] != no_row ? job.labels[rows[turn]] : no_label;
    }
    gpu::FilterResult results[per_thread];
    search.rank(rows, results);
    // The loop is not unrolled, to keep the code small. Shifting the arrays instead of indexing them keeps them in
    // registers.
#pragma unroll 1
    for (int turn = 0; turn < per_thread; ++turn) {
      refine(centres, values.values, rows[0], results[0]);
      const Move move = record(job, rows[0], previous[0], results[0]);
      const auto value = [&](int owner, int row, int column) { return search.value(turn, owner, row, column); };
      if (job.sums.words != nullptr) apply_moves<T, Search::short_rows>(sums, job, move, value);
#pragma unroll
      for (int later = 1; later < per_thread; ++later) {
        rows[later - 1] = rows[later];
        previous[later - 1] = previous[later];
        results[later - 1] = results[later];
      }
    }
  }
  sums.flush();
}

template <class T, class Search>
void launch_with(const gpu::CentresView& centres, const LabelJob& job) {
  const gpu::Grid grid{divide_up(job.block.rows, RowQueue<Search::rows_per_thread>::rows_per_block), search_threads,
                       Search::shared_bytes(centres) + job.sums.shared_bytes()};
  gpu::launch(label_rows<T, Search>, grid, centres, job,
              gpu::RowsView<T>(static_cast<const T*>(job.block.values), centres.columns));
}

}  // namespace detail

template <class T>
void launch_labelling(const gpu::CentresView& centres, const LabelJob& job) {
  if (centres.columns <= 3) return detail::launch_with<T, gpu::NarrowSearch<T, 3>>(centres, job);
  if (centres.columns <= 8) return detail::launch_with<T, gpu::NarrowSearch<T, 8>>(centres, job);
  if (centres.columns <= 16) return detail::launch_with<T, gpu::NarrowSearch<T, 16>>(centres, job);
  detail::launch_with<T, gpu::NarrowSearch<T, widest_narrow_row>>(centres, job);
}

}  // namespace orefold::kmeans
