#pragma once

#include "kernels/cuda/search.cuh"
#include "mining/kmeans/cuda_labeller.cuh"

namespace orefold::kmeans::detail {

using gpu::all_lanes;
using gpu::lane;
using gpu::no_row;
using gpu::search_threads;
using gpu::warp_size;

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

}  // namespace orefold::kmeans::detail
