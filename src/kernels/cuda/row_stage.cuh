#pragma once

#include "kernels/cuda/search.cuh"

namespace orefold::gpu {

/// Brings each thread its rows of up to `width` columns, padded with zeros.
///
/// A thread that loads its own row makes the warp touch 32 cache lines with each instruction, and the L1 cache then
/// sets the pace. So the whole warp copies rows of middling size to shared memory, a line at a time, where they also
/// stay at hand for the update. Short rows share lines anyway, and long ones would not fit.
template <class T, int width, int rows_per_thread>
class RowStage {
  static constexpr int row_bytes = width * sizeof(T);
  static constexpr bool staged = row_bytes > 32 && row_bytes <= 128;
  static constexpr int stride = width + 16 / sizeof(T);  // The padding spreads a warp's rows over all banks.

 public:
  static constexpr int shared_bytes = staged ? search_threads * rows_per_thread * stride * sizeof(T) : 0;

  __device__ RowStage(const RowsView<T>& rows, void* shared)
      : rows_(rows), slots_(static_cast<T*>(shared) + threadIdx.x / warp_size * warp_size * rows_per_thread * stride) {}

  /// The whole warp calls it before reading.
  __device__ void fetch(const int (&chosen)[rows_per_thread]) const {
    if constexpr (staged) {
      __syncwarp();
      if (rows_.aligned) {
        copy<16>(chosen);
      } else {
        copy<sizeof(T)>(chosen);
      }
      asm volatile("cp.async.wait_all;" ::: "memory");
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

  /// Returns one value of the `row` that lane `owner` fetched on its `turn`.
  __device__ T value(int turn, int owner, int row, int column) const {
    return staged ? slots_[(turn * warp_size + owner) * stride + column] : rows_.value(row, column);
  }

 private:
  template <int bytes_per_lane>
  __device__ void copy(const int (&chosen)[rows_per_thread]) const {
    constexpr int lanes_per_row = row_bytes / bytes_per_lane;
    constexpr int rows_per_step = warp_size / lanes_per_row;
    const int column = lane() % lanes_per_row * (width / lanes_per_row);
    const int first_owner = lane() / lanes_per_row;
    const int bytes_read = column < rows_.columns ? bytes_per_lane : 0;  // The rest is filled with zeros.
    const T* source = rows_.values + (column < rows_.columns ? column : 0);
    const auto target = static_cast<unsigned>(__cvta_generic_to_shared(slots_ + first_owner * stride + column));
#pragma unroll
    for (int turn = 0; turn < rows_per_thread; ++turn) {
      const unsigned own_row = max(chosen[turn], 0);
#pragma unroll 8
      for (int step = 0; step < lanes_per_row; ++step) {
        const unsigned row = __shfl_sync(all_lanes, own_row, first_owner + step * rows_per_step);
        const unsigned to = target + (turn * warp_size + step * rows_per_step) * stride * sizeof(T);
        const T* from = source + std::uint64_t{row} * static_cast<unsigned>(rows_.columns);
        if constexpr (bytes_per_lane == 16) {
          asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(bytes_read));
        } else {
          asm volatile("cp.async.ca.shared.global [%0], [%1], %3, %2;" ::"r"(to), "l"(from), "r"(bytes_read),
                       "n"(bytes_per_lane));
        }
      }
    }
  }

  RowsView<T> rows_;
  T* slots_;  // These are this warp's own, as [turn][lane][stride].
};

}  // namespace orefold::gpu
