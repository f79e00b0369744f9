#pragma once

#include "kernels/cuda/search.cuh"
#include "mining/kmeans/drift.hpp"
#include "mining/kmeans/label_job.cuh"

namespace orefold::kmeans::detail {

using gpu::all_lanes;
using gpu::lane;
using gpu::no_row;
using gpu::search_threads;
using gpu::warp_size;

/// Collects the rows whose labels may have changed into full batches, so that no lane idles through a search.
/// Each warp has its own, and all of its lanes use it together.
template <int per_thread>
class RowQueue {
  static constexpr int warps = search_threads / warp_size;
  static constexpr int batch = per_thread * warp_size;
  static constexpr int scans_per_thread = 4;
  static constexpr int scan = scans_per_thread * warp_size;

 public:
  static constexpr int rows_per_block = warps * scan;
  using Storage = int[warps][batch + scan];

  __device__ RowQueue(const LabelJob& job, Storage& storage) : job_(job), rows_(storage[threadIdx.x / warp_size]) {}

  /// Gives each lane its next rows, or `no_row`. Returns false when the warp has none left.
  __device__ bool take(int (&rows)[per_thread]) {
    __syncwarp();
    while (size_ < batch && next_ < job_.block.rows) scan_rows();
    __syncwarp();
    const int count = min(size_, batch);
    size_ -= count;
#pragma unroll
    for (int turn = 0; turn < per_thread; ++turn) {
      const int slot = turn * warp_size + lane();
      rows[turn] = slot < count ? rows_[size_ + slot] : no_row;
    }
    return count > 0;
  }

 private:
  __device__ void scan_rows() {
    const int last = static_cast<int>(job_.block.rows) - 1;
    const int first = next_ + lane();
    next_ += gridDim.x * rows_per_block;
    bool holds[scans_per_thread] = {};
    if (job_.has_previous) {
      const int ahead = min(next_ + lane() * scans_per_thread, last);
      gpu::prefetch(job_.margins + ahead);
      gpu::prefetch(job_.labels + ahead);
#pragma unroll
      for (int turn = 0; turn < scans_per_thread; ++turn) {
        const int row = min(first + turn * warp_size, last);
        holds[turn] = label_holds(job_.margins[row], __ldg(job_.travel + job_.labels[row]));
      }
    }
#pragma unroll
    for (int turn = 0; turn < scans_per_thread; ++turn) {
      const int row = first + turn * warp_size;
      const bool stale = row <= last && !holds[turn];
      const unsigned lanes = __ballot_sync(all_lanes, stale);
      if (stale) rows_[size_ + __popc(lanes & ((1U << lane()) - 1))] = row;
      size_ += __popc(lanes);
    }
  }

  const LabelJob& job_;
  int* rows_;
  int size_ = 0;
  int next_ = blockIdx.x * rows_per_block + threadIdx.x / warp_size * scan;
};

}  // namespace orefold::kmeans::detail
