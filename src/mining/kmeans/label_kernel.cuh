#pragma once

// The fused kernel behind `launch_labelling`. label_float.cu and label_double.cu each compile half of it.

#include "kernels/cuda/narrow_search.cuh"
#include "kernels/cuda/wide_search.cuh"
#include "mining/kmeans/cuda_labeller.cuh"

namespace orefold::kmeans {
namespace detail {

using gpu::all_lanes;
using gpu::lane;
using gpu::search_threads;
using gpu::warp_size;

inline constexpr int no_row = -1;
inline constexpr Label no_label = -1;

/// Collects the rows whose labels may have changed into full batches, so that no lane idles through a search.
/// All of a thread block's threads use it together.
template <int per_thread>
class RowQueue {
 public:
  static constexpr int batch = per_thread * search_threads;
  static constexpr int scans_per_thread = per_thread == 1 ? 1 : 4;
  static constexpr int scan = scans_per_thread * search_threads;

  struct Storage {
    int rows[batch + scan];
    int size;
  };

  __device__ RowQueue(const LabelJob& job, Storage& storage) : job_(job), storage_(storage) {
    if (threadIdx.x == 0) storage_.size = 0;
    __syncthreads();
  }

  /// Gives each thread its next rows, or `no_row`. False when the thread block has none left.
  __device__ bool take(int (&rows)[per_thread]) {
    for (; size_ < batch && next_ < job_.block.rows; next_ += gridDim.x * scan) {
      scan_rows();
      __syncthreads();
      size_ = storage_.size;
      __syncthreads();
    }
    const int count = min(size_, batch);
    size_ -= count;
#pragma unroll
    for (int turn = 0; turn < per_thread; ++turn) {
      const int slot = turn * search_threads + threadIdx.x;
      rows[turn] = slot < count ? storage_.rows[size_ + slot] : no_row;
    }
    if (threadIdx.x == 0) storage_.size = size_;
    __syncthreads();
    return count > 0;
  }

 private:
  __device__ void scan_rows() {
    const int last = static_cast<int>(job_.block.rows) - 1;
    const int first = next_ + threadIdx.x / warp_size * warp_size * scans_per_thread + lane();
    bool holds[scans_per_thread] = {};
    if (job_.has_previous) {
#pragma unroll
      for (int turn = 0; turn < scans_per_thread; ++turn) {
        const int row = min(first + turn * warp_size, last);
        holds[turn] = label_holds(job_.margins[row], __ldg(job_.travel + job_.labels[row]));
      }
    }
    unsigned stale[scans_per_thread];
    int count = 0;
#pragma unroll
    for (int turn = 0; turn < scans_per_thread; ++turn) {
      stale[turn] = __ballot_sync(all_lanes, first + turn * warp_size <= last && !holds[turn]);
      count += __popc(stale[turn]);
    }
    int slot = __shfl_sync(all_lanes, lane() == 0 ? atomicAdd(&storage_.size, count) : 0, 0);
    const unsigned own_bit = 1U << lane();
#pragma unroll
    for (int turn = 0; turn < scans_per_thread; ++turn) {
      if (stale[turn] & own_bit) storage_.rows[slot + __popc(stale[turn] & (own_bit - 1))] = first + turn * warp_size;
      slot += __popc(stale[turn]);
    }
  }

  const LabelJob& job_;
  Storage& storage_;
  int size_ = 0;
  int next_ = blockIdx.x * scan;
};

/// A row's change of cluster.
struct Move {
  int row;
  Label from;
  Label to;

  __device__ Move from_lane(int source) const {
    return {__shfl_sync(all_lanes, row, source), __shfl_sync(all_lanes, from, source),
            __shfl_sync(all_lanes, to, source)};
  }
};

template <class T>
__device__ void move_value(const gpu::BlockSums& sums, const Move& move, int columns, int column, T value,
                           double weight) {
  sums.add_weighted(Index{move.to} * (columns + 1) + column, value, weight);
  if (move.from != no_label) sums.add_weighted(Index{move.from} * (columns + 1) + column, value, -weight);
}

/// Applies a warp's moves. The rows were just read, so they come from the cache.
template <class T>
__device__ void apply_moves(const gpu::BlockSums& sums, const Block& block, const Move& own, bool moved) {
  const auto columns = static_cast<int>(block.columns);
  const auto value = [&](int row, int column) {
    return __ldg(static_cast<const T*>(block.values) + Index{row} * columns + column);
  };
  unsigned pending = __ballot_sync(all_lanes, moved);
  if (pending == 0) return;
  // A lane for each row, or the whole warp for one row after another: whichever takes fewer turns.
  const bool by_lane = columns < __popc(pending);
  if (moved) {
    for (int column = by_lane ? 0 : columns; column <= columns; ++column) {
      move_value(sums, own, columns, column, column < columns ? value(own.row, column) : T{1}, block.weight(own.row));
    }
  }
  for (; !by_lane && pending != 0; pending &= pending - 1) {
    const Move move = own.from_lane(__ffs(static_cast<int>(pending)) - 1);
    for (int column = lane(); column < columns; column += warp_size) {
      move_value(sums, move, columns, column, value(move.row, column), block.weight(move.row));
    }
  }
}

/// Settles each of a warp's undecided rows in float64.
template <class T>
__device__ void settle(const gpu::CentresView& centres, const T* rows, int row, gpu::Verdict& verdict) {
  unsigned pending = __ballot_sync(all_lanes, row != no_row && verdict.gap == undecided);
  for (; pending != 0; pending &= pending - 1) {
    const int owner = __ffs(static_cast<int>(pending)) - 1;
    const Label label = nearest_exactly(centres, rows + Index{__shfl_sync(all_lanes, row, owner)} * centres.columns);
    if (lane() == owner) verdict = {label, 0};
  }
}

template <class T, class Search>
__global__ void __launch_bounds__(search_threads, Search::blocks_per_multiprocessor)
    label_rows(const __grid_constant__ gpu::CentresView centres, const __grid_constant__ LabelJob job, bool aligned) {
  constexpr int per_thread = Search::rows_per_thread;
  extern __shared__ float4 shared[];
  __shared__ typename RowQueue<per_thread>::Storage queue_storage;
  RowQueue<per_thread> queue(job, queue_storage);
  Search search(centres, reinterpret_cast<float*>(shared));
  const gpu::BlockSums sums(job.sums, reinterpret_cast<unsigned*>(shared + Search::shared_bytes(centres) / 16));
  const auto* values = static_cast<const T*>(job.block.values);

  for (int rows[per_thread]; queue.take(rows);) {
    const T* starts[per_thread];
    Label previous[per_thread];
#pragma unroll
    for (int turn = 0; turn < per_thread; ++turn) {
      starts[turn] = values + Index{max(rows[turn], 0)} * centres.columns;
      previous[turn] = job.has_previous && rows[turn] != no_row ? job.labels[rows[turn]] : no_label;
    }
    gpu::Verdict verdicts[per_thread];
    search.rank(starts, aligned, verdicts);
    // Not unrolled, to keep the code small. Shifting the arrays instead of indexing them keeps them in registers.
#pragma unroll 1
    for (int turn = 0; turn < per_thread; ++turn) {
      settle(centres, values, rows[0], verdicts[0]);
      const Move move{rows[0], previous[0], verdicts[0].label};
      const bool moved = move.row != no_row && move.to != move.from;
      if (moved && job.labels != nullptr) job.labels[move.row] = move.to;
      if (move.row != no_row && job.writes_margins) {
        job.margins[move.row] = margin_of(verdicts[0].gap, __ldg(job.travel + move.to));
      }
      if (job.sums.words != nullptr) apply_moves<T>(sums, job.block, move, moved);
#pragma unroll
      for (int next = 1; next < per_thread; ++next) {
        rows[next - 1] = rows[next];
        previous[next - 1] = previous[next];
        verdicts[next - 1] = verdicts[next];
      }
    }
  }
  sums.flush();
}

template <class T, class Search>
void launch_with(const gpu::CentresView& centres, const LabelJob& job) {
  const bool aligned = (reinterpret_cast<std::uintptr_t>(job.block.values) | centres.columns * sizeof(T)) % 16 == 0;
  const gpu::Grid grid{divide_up(job.block.rows, RowQueue<Search::rows_per_thread>::scan), search_threads,
                       Search::shared_bytes(centres) + job.sums.shared_bytes()};
  gpu::launch(label_rows<T, Search>, grid, centres, job, aligned);
}

}  // namespace detail

template <class T>
void launch_labelling(const gpu::CentresView& centres, const LabelJob& job) {
  if (centres.columns <= 3) return detail::launch_with<T, gpu::NarrowSearch<3>>(centres, job);
  if (centres.columns <= 8) return detail::launch_with<T, gpu::NarrowSearch<8>>(centres, job);
  if (centres.columns <= 16) return detail::launch_with<T, gpu::NarrowSearch<16>>(centres, job);
  if (centres.columns <= 32) return detail::launch_with<T, gpu::NarrowSearch<32>>(centres, job);
  if (centres.count <= 32) return detail::launch_with<T, gpu::WideSearch<4>>(centres, job);
  detail::launch_with<T, gpu::WideSearch<8>>(centres, job);
}

}  // namespace orefold::kmeans
