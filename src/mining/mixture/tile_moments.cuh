#pragma once

#include "mining/mixture/tile.cuh"

namespace orefold::mixture {

/// Adds a tile's moments to its thread block's sums. A thread keeps a four by four block of them in registers, and
/// `split` neighbouring threads divide the rows of one such block.
template <class T, bool correlated>
class TileMoments {
  using Rows = CudaTile<T, correlated>;
  static constexpr int stride = Rows::stride;

 public:
  __device__ TileMoments(const Rows& tile, double* sums)
      : tile_(tile),
        model_(tile.model),
        layout_{correlated, tile.model.columns},
        sums_(sums),
        size_(static_cast<int>(layout_.size())) {
    const int column_groups = model_.padded_columns() / 4;
    per_line_ = correlated ? column_groups * (column_groups + 1) / 2 : column_groups;
    lines_ = correlated ? model_.components : model_.padded_components() / 4;
    split_ = best_split(per_line_ * lines_);
    first_ = position_of(threadIdx.x / split_);
    step_ = position_of(Rows::threads / split_);
  }

  __device__ __forceinline__ void add() const {
    add_weights();
    for (BlockPosition block = first_; __any_sync(gpu::all_lanes, block.line < lines_); block = after(block)) {
      const RowPart part{gpu::lane() & (split_ - 1), split_, block.line < lines_};
      const int line = min(block.line, lines_ - 1);  // Every lane must take part in the shuffles.
      if constexpr (correlated) {
        add_products(line, block.position, part);
      } else {
        add_squares(4 * line, 4 * block.position, part);
      }
    }
  }

 private:
  /// The position of a block of sums. A line is one component if they are correlated, and otherwise four.
  struct BlockPosition {
    int line;
    int position;
  };

  __device__ BlockPosition position_of(int block) const { return {block / per_line_, block % per_line_}; }

  __device__ BlockPosition after(const BlockPosition& block) const {
    const int position = block.position + step_.position;
    const bool wraps = position >= per_line_;
    return {block.line + step_.line + wraps, position - (wraps ? per_line_ : 0)};
  }

  /// A thread's part of the rows of one block of sums.
  struct RowPart {
    int number;
    int parts;
    bool counts;

    /// Adds up the parts, and gives each of the first four its own entry of every line.
    template <int lines>
    __device__ __forceinline__ void combine(Vec4<T> (&sums)[lines], T (&own)[lines]) const {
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

  /// A finer split keeps more threads busy, but each round ends with shuffles that cost about one step of four rows.
  __device__ static int best_split(int blocks) {
    const auto steps = [&](int split) {
      return divide_up(Index{blocks} * split, Rows::threads) * (Rows::rows / 4 / split + 1);
    };
    int best = 4;
#pragma unroll
    for (int split = 8; split <= gpu::warp_size; split *= 2) best = steps(split) < steps(best) ? split : best;
    return best;
  }

  __device__ void add_to(int component, Index position, T term) const {
    atomicAdd(sums_ + Index{component} * size_ + position, double{term});
  }

  __device__ T origin(int column, int component) const {
    return __ldg(model_.origins + column * model_.padded_components() + component);
  }

  /// Four neighbouring threads take a component.
  __device__ __forceinline__ void add_weights() const {
    for (int first = 0; first < model_.components; first += Rows::threads / 4) {
      const int component = first + threadIdx.x / 4;
      const T* own = tile_.responsibilities + min(component, model_.components - 1) * stride + threadIdx.x % 4 * 4;
      T total = 0;
#pragma unroll
      for (int row = 0; row < Rows::rows; row += 16) {
        const Vec4<T> responsibilities = load_vec4(own + row);
        total += (responsibilities.at[0] + responsibilities.at[1]) + (responsibilities.at[2] + responsibilities.at[3]);
      }
      total += __shfl_xor_sync(gpu::all_lanes, total, 1);
      total += __shfl_xor_sync(gpu::all_lanes, total, 2);
      if (threadIdx.x % 4 == 0 && component < model_.components) add_to(component, 0, total);
    }
  }

  __device__ __forceinline__ void add_squares(int first_component, int first_column, const RowPart& part) const {
    Vec4<T> origins[4];  // These are [column][component].
    Vec4<T> sums[8]{};   // These are [component][column]: the deviations, and then the squares.
#pragma unroll
    for (int column = 0; column < 4; ++column) {
      origins[column] =
          load_constant_vec4(model_.origins + (first_column + column) * model_.padded_components() + first_component);
    }
#pragma unroll 1
    for (int row = 4 * part.number; row < tile_.count; row += 4 * part.parts) {
      Vec4<T> values[4];
#pragma unroll
      for (int column = 0; column < 4; ++column)
        values[column] = load_vec4(tile_.values + (first_column + column) * stride + row);
#pragma unroll
      for (int member = 0; member < 4; ++member) {
        const Vec4<T> responsibilities = load_vec4(tile_.responsibilities + (first_component + member) * stride + row);
#pragma unroll
        for (int cell = 0; cell < 16; ++cell) {
          const int column = cell % 4;
          const T deviation = values[column].at[cell / 4] - origins[column].at[member];
          const T weighted = deviation * responsibilities.at[cell / 4];
          sums[member].at[column] += weighted;
          sums[4 + member].at[column] = fma(weighted, deviation, sums[4 + member].at[column]);
        }
      }
    }
    T own[8];
    part.combine(sums, own);
    const int column = first_column + part.number;
    if (!part.writes() || column >= model_.columns) return;
    double* deviations = sums_ + Index{first_component} * size_ + MomentLayout::of_deviations(column);
#pragma unroll
    for (int member = 0; member < 4; ++member, deviations += size_) {
      if (first_component + member >= model_.components) break;
      atomicAdd(deviations, double{own[member]});
      atomicAdd(deviations + model_.columns, double{own[4 + member]});
    }
  }

  /// `block` counts through the lower triangle of blocks, line by line.
  __device__ __forceinline__ void add_products(int component, int block, const RowPart& part) const {
    int line = static_cast<int>((sqrt(8.0 * block + 1) - 1) / 2);
    const int first_column = 4 * line;
    const int first_other = 4 * (block - line * (line + 1) / 2);
    Vec4<T> origins[2];
    Vec4<T> sums[5]{};  // These are [column][other], and then the columns' deviations.
#pragma unroll
    for (int column = 0; column < 4; ++column) {
      origins[0].at[column] = origin(first_column + column, component);
      origins[1].at[column] = origin(first_other + column, component);
    }
#pragma unroll 1
    for (int row = 4 * part.number; row < tile_.count; row += 4 * part.parts) {
      const Vec4<T> responsibilities = load_vec4(tile_.responsibilities + component * stride + row);
      Vec4<T> others[4];
#pragma unroll
      for (int other = 0; other < 4; ++other) {
        others[other] = load_vec4(tile_.values + (first_other + other) * stride + row);
#pragma unroll
        for (T& value : others[other].at) value -= origins[1].at[other];
      }
#pragma unroll
      for (int column = 0; column < 4; ++column) {
        const Vec4<T> values = load_vec4(tile_.values + (first_column + column) * stride + row);
#pragma unroll
        for (int turn = 0; turn < 4; ++turn) {
          const T weighted = (values.at[turn] - origins[0].at[column]) * responsibilities.at[turn];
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

  const Rows& tile_;
  const GaussiansView<T>& model_;
  const MomentLayout layout_;
  double* sums_;
  int size_;
  int per_line_;
  int lines_;
  int split_;
  BlockPosition first_;
  BlockPosition step_;
};

}  // namespace orefold::mixture
