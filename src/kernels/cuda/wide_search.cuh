#pragma once

#include "kernels/cuda/search.cuh"

namespace orefold::gpu {

/// The filter for rows of any width, as a tiled matrix product whose results never leave the registers.
/// A team of eight threads shares its eight rows, and each of them scores `members` centres at a time.
template <class T, int members>
class WideSearch {
 public:
  static constexpr bool short_rows = false;
  static constexpr int rows_per_thread = 1;
  static constexpr int blocks_per_multiprocessor = members > 4 ? 3 : 4;

  __host__ __device__ static int shared_bytes(const CentresView& /*centres*/) {
    return depth * (search_threads + tile_centres) * static_cast<int>(sizeof(float));
  }

  __device__ WideSearch(const CentresView& centres, const RowsView<T>& rows, float* shared)
      : centres_(centres), rows_(rows), row_tile_(shared), centre_tile_(shared + depth * search_threads) {}

  __device__ static bool joins_warps() { return true; }

  __device__ T value(int /*turn*/, int /*owner*/, int row, int column) const { return rows_.value(row, column); }

  __device__ void rank(const int (&rows)[1], Verdict (&verdicts)[1]) {
    Standing standings[team];
    float norm = 0;
    for (int first = 0; first < centres_.count; first += tile_centres) {
      float scores[team][members];
#pragma unroll
      for (int item = 0; item < team * members; ++item) {
        scores[item / members][item % members] = __ldg(centres_.bias + first + place_of(item % members));
      }
      norm = 0;
      for (int column = 0; column < centres_.columns; column += depth) {
        load_tiles(rows[0], first, column, norm);
        multiply(scores);
      }
#pragma unroll
      for (int item = 0; item < team * members; ++item) {
        standings[item / members].enter(scores[item / members][item % members], first + place_of(item % members));
      }
    }
    verdicts[0] = verdict_of(centres_, own_standing(standings), norm);
  }

 private:
  static constexpr int team = 8;
  static constexpr int depth = column_padding;
  static constexpr int tile_centres = team * members;
  static_assert(members % 4 == 0 && centre_padding % tile_centres == 0);

  __device__ static int seat() { return static_cast<int>(threadIdx.x % team); }

  /// A thread's centres come in runs of four, so that its team's 16-byte loads are adjacent.
  __device__ static int place_of(int member) { return member / 4 * 4 * team + seat() * 4 + member % 4; }

  /// Both tiles are [column][item], and each thread brings its own row.
  __device__ void load_tiles(int row, int first_centre, int first_column, float& norm) {
    T raw[depth];
    rows_.load(row, first_column, raw);
    __syncthreads();
#pragma unroll
    for (int slot = threadIdx.x * 4; slot < depth * tile_centres; slot += search_threads * 4) {
      const float* from = centres_.values + Index{first_column + slot / tile_centres} * centres_.stride;
      *reinterpret_cast<float4*>(centre_tile_ + slot) =
          __ldg(reinterpret_cast<const float4*>(from + first_centre + slot % tile_centres));
    }
    float origin[depth];
    load_floats<depth>(centres_.origin + first_column, origin);
#pragma unroll
    for (int column = 0; column < depth; ++column) {
      const float value = shifted(raw[column], static_cast<T>(centres_.scale), origin[column]);
      norm = fmaf(value, value, norm);
      row_tile_[column * search_threads + threadIdx.x] = value;
    }
    __syncthreads();
  }

  __device__ void multiply(float (&scores)[team][members]) const {
#pragma unroll
    for (int column = 0; column < depth; ++column) {
      float rows[team];
      float centres[members];
      load_floats<team>(row_tile_ + column * search_threads + threadIdx.x / team * team, rows);
#pragma unroll
      for (int member = 0; member < members; member += 4) {
        load_floats<4>(centre_tile_ + column * tile_centres + place_of(member), centres + member);
      }
#pragma unroll
      for (int item = 0; item < team * members; ++item) {
        float& score = scores[item / members][item % members];
        score = fmaf(rows[item / members], centres[item % members], score);
      }
    }
  }

  /// Joins the team's standings, and keeps the one for this thread's row.
  __device__ static Standing own_standing(Standing (&standings)[team]) {
    Standing own;
#pragma unroll
    for (int row = 0; row < team; ++row) {
      Standing& standing = standings[row];
#pragma unroll
      for (int step = team / 2; step > 0; step /= 2) {
        standing.enter({__shfl_xor_sync(all_lanes, standing.best, step),
                        __shfl_xor_sync(all_lanes, standing.second, step),
                        __shfl_xor_sync(all_lanes, standing.label, step)});
      }
      if (row == seat()) own = standing;
    }
    return own;
  }

  const CentresView& centres_;
  RowsView<T> rows_;
  float* row_tile_;
  float* centre_tile_;
};

}  // namespace orefold::gpu
