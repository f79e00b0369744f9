#pragma once

#include <cuda_pipeline.h>

#include "kernels/cuda/search.cuh"

namespace orefold::gpu {

/// Brings each thread its rows of up to `width` columns, padded with zeros.
///
/// A thread that loads its own row makes the warp touch 32 cache lines with each instruction, and the L1 cache then
/// sets the pace. So rows of middling size are copied to shared memory by the whole warp, a line at a time, while it
/// computes on the batch before. Short rows share lines anyway, and long ones would not fit.
template <class T, int width, int rows_per_thread>
class RowStage {
  static constexpr int row_bytes = width * sizeof(T);
  static constexpr bool staged = row_bytes > 32 && row_bytes <= 128;
  static constexpr int stride = width + 16 / sizeof(T);  // The padding spreads a warp's rows over all banks.

 public:
  static constexpr int shared_bytes = staged ? search_threads * rows_per_thread * stride * sizeof(T) : 0;

  __device__ RowStage(const RowsView<T>& rows, void* shared)
      : rows_(rows), slots_(static_cast<T*>(shared) + threadIdx.x / warp_size * warp_size * rows_per_thread * stride) {
    if constexpr (staged) {
      for (int index = lane(); index < warp_size * rows_per_thread * stride; index += warp_size) slots_[index] = 0;
    }
  }

  /// Starts on the rows that the next `read` wants. The whole warp calls it.
  __device__ void request(const int (&chosen)[rows_per_thread]) const {
    if constexpr (staged) {
      __syncwarp();
      if (rows_.aligned) {
        copy<16 / sizeof(T)>(chosen);
      } else {
        copy<1>(chosen);
      }
      __pipeline_commit();
    }
  }

  /// The whole warp calls it before reading.
  __device__ void wait() const {
    if constexpr (staged) {
      __pipeline_wait_prior(0);
      __syncwarp();
    }
  }

  __device__ void read(int turn, int row, T (&out)[width]) const {
    if constexpr (staged) {
      const auto* slot = reinterpret_cast<const uint4*>(slots_ + (turn * warp_size + lane()) * stride);
#pragma unroll
      for (int piece = 0; piece < row_bytes / 16; ++piece) {
        const uint4 bits = slot[piece];
        memcpy(out + piece * 16 / sizeof(T), &bits, sizeof bits);
      }
    } else {
      rows_.load(row, 0, out);
    }
  }

 private:
  template <int per_lane>
  __device__ void copy(const int (&chosen)[rows_per_thread]) const {
    constexpr int lanes_per_row = width / per_lane;
    const int column = lane() % lanes_per_row * per_lane;
    const T* first = rows_.values + column;
#pragma unroll
    for (int turn = 0; turn < rows_per_thread; ++turn) {
#pragma unroll 8
      for (int step = 0; step < lanes_per_row; ++step) {
        const int owner = step * (warp_size / lanes_per_row) + lane() / lanes_per_row;
        const int row = __shfl_sync(all_lanes, chosen[turn], owner);
        if (row == no_row || column >= rows_.columns) continue;
        __pipeline_memcpy_async(slots_ + (turn * warp_size + owner) * stride + column,
                                first + Index{row} * rows_.columns, per_lane * sizeof(T));
      }
    }
  }

  RowsView<T> rows_;
  T* slots_;  // This warp's: [turn][lane][stride].
};

}  // namespace orefold::gpu
