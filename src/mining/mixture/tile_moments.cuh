#pragma once

// Adds a tile's moments to its thread block's sums. A thread keeps a four by four block of them in registers, and
// `split` neighbouring threads divide the rows of one such block.

#include "mining/mixture/tile.cuh"

namespace orefold::mixture {

template <class T, bool correlated>
class TileMoments {
  static constexpr int stride = Tile<T>::stride;

 public:
  __device__ TileMoments(const Tile<T>& tile, double* sums)
      : tile_(tile), model_(tile.model), layout_{correlated, tile.model.columns}, sums_(sums) {}

  __device__ __forceinline__ void add() const {
    add_weights();
    const int column_groups = model_.padded_columns() / 4;
    const int per_line = correlated ? column_groups * (column_groups + 1) / 2 : column_groups;
    const int blocks = per_line * (correlated ? model_.components : model_.padded_components() / 4);
    int split = 4;
    while (split < gpu::warp_size && blocks <= tile_threads / (2 * split)) split *= 2;
    const int per_warp = gpu::warp_size / split;
    for (int first = threadIdx.x / gpu::warp_size * per_warp; first < blocks; first += tile_warps * per_warp) {
      const int block = first + gpu::lane() / split;
      const Part part{gpu::lane() % split, split, block < blocks};
      const int kept = min(block, blocks - 1);  // Every lane must take part in the shuffles.
      if constexpr (correlated) {
        add_products(kept / per_line, kept % per_line, part);
      } else {
        add_squares(kept / per_line * 4, kept % per_line * 4, part);
      }
    }
  }

 private:
  struct Part {
    int number;
    int parts;
    bool counts;

    /// Adds up the parts, and gives each of the first four its own entry of every line.
    template <int lines>
    __device__ __forceinline__ void combine(Four<T> (&sums)[lines], T (&own)[lines]) const {
      const bool is_odd = (number & 1) != 0;
      const bool is_upper = (number & 2) != 0;
#pragma unroll
      for (int line = 0; line < lines; ++line) {
        const T(&at)[4] = sums[line].at;
        const T low = exchange(is_odd, at[0], at[1], 1);
        const T high = exchange(is_odd, at[2], at[3], 1);
        own[line] = exchange(is_upper, low, high, 2);
      }
      for (int distance = 4; distance < parts; distance *= 2) {
#pragma unroll
        for (T& sum : own) sum += __shfl_xor_sync(gpu::all_lanes, sum, distance);
      }
    }

    /// One lane of a pair gets the total of their firsts, and the other that of their seconds.
    __device__ __forceinline__ static T exchange(bool takes_second, T first, T second, int distance) {
      return (takes_second ? second : first) + __shfl_xor_sync(gpu::all_lanes, takes_second ? first : second, distance);
    }

    __device__ bool writes() const { return counts && number < 4; }
  };

  __device__ void add_to(int component, Index position, T term) const {
    atomicAdd(sums_ + component * layout_.size() + position, double{term});
  }

  __device__ T origin(int column, int component) const {
    return __ldg(model_.origins + column * model_.padded_components() + component);
  }

  __device__ __forceinline__ void add_weights() const {
    for (int component = threadIdx.x / gpu::warp_size; component < model_.components; component += tile_warps) {
      T total = 0;
#pragma unroll
      for (int row = 0; row < Tile<T>::rows; row += Tile<T>::warp_rows) {
        const Four<T> shares = four_at(tile_.shares + component * stride + row + 4 * gpu::lane());
        total += (shares.at[0] + shares.at[1]) + (shares.at[2] + shares.at[3]);
      }
      for (int distance = gpu::warp_size / 2; distance > 0; distance /= 2) {
        total += __shfl_xor_sync(gpu::all_lanes, total, distance);
      }
      if (gpu::lane() == 0) add_to(component, 0, total);
    }
  }

  __device__ __forceinline__ void add_squares(int first_component, int first_column, const Part& part) const {
    Four<T> origins[4];  // [column][component]
    Four<T> sums[8]{};   // [component][column]: the deviations, and then the squares.
#pragma unroll
    for (int column = 0; column < 4; ++column) {
      origins[column] =
          four_constants(model_.origins + (first_column + column) * model_.padded_components() + first_component);
    }
#pragma unroll 1
    for (int row = 4 * part.number; row < tile_.count; row += 4 * part.parts) {
      Four<T> values[4];
#pragma unroll
      for (int column = 0; column < 4; ++column)
        values[column] = four_at(tile_.values + (first_column + column) * stride + row);
#pragma unroll
      for (int member = 0; member < 4; ++member) {
        const Four<T> shares = four_at(tile_.shares + (first_component + member) * stride + row);
#pragma unroll
        for (int cell = 0; cell < 16; ++cell) {
          const int column = cell % 4;
          const T deviation = values[column].at[cell / 4] - origins[column].at[member];
          const T weighted = deviation * shares.at[cell / 4];
          sums[member].at[column] += weighted;
          sums[4 + member].at[column] = fma(weighted, deviation, sums[4 + member].at[column]);
        }
      }
    }
    T own[8];
    part.combine(sums, own);
    const int column = first_column + part.number;
#pragma unroll
    for (int member = 0; member < 4; ++member) {
      if (!part.writes() || column >= model_.columns || first_component + member >= model_.components) break;
      add_to(first_component + member, MomentLayout::of_deviations(column), own[member]);
      add_to(first_component + member, layout_.of_products(column, column), own[4 + member]);
    }
  }

  /// `block` counts through the lower triangle of blocks, line by line.
  __device__ __forceinline__ void add_products(int component, int block, const Part& part) const {
    int line = static_cast<int>((sqrt(8.0 * block + 1) - 1) / 2);
    const int first_column = 4 * line;
    const int first_other = 4 * (block - line * (line + 1) / 2);
    Four<T> origins[2];
    Four<T> sums[5]{};  // [column][other], and then the columns' deviations.
#pragma unroll
    for (int column = 0; column < 4; ++column) {
      origins[0].at[column] = origin(first_column + column, component);
      origins[1].at[column] = origin(first_other + column, component);
    }
#pragma unroll 1
    for (int row = 4 * part.number; row < tile_.count; row += 4 * part.parts) {
      const Four<T> shares = four_at(tile_.shares + component * stride + row);
      Four<T> others[4];
#pragma unroll
      for (int other = 0; other < 4; ++other) {
        others[other] = four_at(tile_.values + (first_other + other) * stride + row);
#pragma unroll
        for (T& value : others[other].at) value -= origins[1].at[other];
      }
#pragma unroll
      for (int column = 0; column < 4; ++column) {
        const Four<T> values = four_at(tile_.values + (first_column + column) * stride + row);
#pragma unroll
        for (int turn = 0; turn < 4; ++turn) {
          const T weighted = (values.at[turn] - origins[0].at[column]) * shares.at[turn];
          sums[4].at[column] += weighted;
#pragma unroll
          for (int other = 0; other < 4; ++other)
            sums[column].at[other] = fma(weighted, others[other].at[turn], sums[column].at[other]);
        }
      }
    }
    T own[5];
    part.combine(sums, own);
    if (part.writes()) write_products(component, first_column, first_other + part.number, own);
  }

  __device__ __forceinline__ void write_products(int component, int first_column, int other, const T (&own)[5]) const {
    if (other >= first_column && other < model_.columns) add_to(component, MomentLayout::of_deviations(other), own[4]);
#pragma unroll
    for (int line = 0; line < 4; ++line) {
      const int column = first_column + line;
      if (column < model_.columns && other <= column) add_to(component, layout_.of_products(column, other), own[line]);
    }
  }

  const Tile<T>& tile_;
  const GaussiansView<T>& model_;
  const MomentLayout layout_;
  double* sums_;
};

}  // namespace orefold::mixture
