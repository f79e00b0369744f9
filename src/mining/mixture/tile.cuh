#pragma once

// One thread block's work on a tile of rows. Values and shares lie in lines of rows, which threads read four at a
// time, so that each load feeds several multiply-adds. As on the CPU, every deviation is from its component's own mean.

#include "kernels/densities.hpp"
#include "kernels/gaussians.hpp"
#include "mining/classes/tile_sums.cuh"

namespace orefold::mixture {

inline constexpr int tile_warps = 6;
inline constexpr int tile_threads = tile_warps * gpu::warp_size;
static_assert(tile_warps <= likelihood_parts);

template <class T>
struct alignas(16) Four {
  T at[4];
};

template <class T>
__device__ __forceinline__ Four<T> four_at(const T* from) {
  return *reinterpret_cast<const Four<T>*>(from);
}

/// The same through the read-only cache.
template <class T>
__device__ __forceinline__ Four<T> four_constants(const T* from) {
  uint4 words[sizeof(Four<T>) / 16];
#pragma unroll
  for (int word = 0; word < sizeof(Four<T>) / 16; ++word)
    words[word] = __ldg(reinterpret_cast<const uint4*>(from) + word);
  Four<T> four;
  memcpy(&four, words, sizeof four);
  return four;
}

template <class T>
struct Tile {
  static constexpr int rows = 1024 / sizeof(T);
  static constexpr int stride = rows + 4;  // Neighbouring lines then start in different banks.
  static constexpr int warp_rows = 4 * gpu::warp_size;

  const GaussiansView<T>& model;
  T* values;
  T* shares;
  int count;

  __host__ __device__ static int lines(const GaussiansView<T>& model) {
    return model.padded_columns() + model.padded_components();
  }

  /// The rows after `count` keep what they held, and get no share.
  __device__ __forceinline__ void load(const T* __restrict__ from) const {
    constexpr int loads_in_flight = 12;
    const int size = count * model.columns;
    const int column_step = tile_threads % model.columns;
    const int step = column_step * stride + tile_threads / model.columns;
    const int wrap = model.columns * stride - 1;
    int column = threadIdx.x % model.columns;
    int target = column * stride + threadIdx.x / model.columns;
    for (int first = threadIdx.x; first < size; first += loads_in_flight * tile_threads) {
      T batch[loads_in_flight];
#pragma unroll
      for (int turn = 0; turn < loads_in_flight; ++turn) {
        if (first + turn * tile_threads < size) batch[turn] = __ldcs(from + first + turn * tile_threads);
      }
#pragma unroll
      for (int turn = 0; turn < loads_in_flight; ++turn) {
        if (first + turn * tile_threads < size) values[target] = batch[turn];
        column += column_step;
        target += column < model.columns ? step : step - wrap;
        column -= column < model.columns ? 0 : model.columns;
      }
    }
  }

  /// Calls `work(item, row)` for `items` things in each run of rows, a warp for each. A thread has four rows.
  template <class Work>
  __device__ __forceinline__ void for_warp_rows(int items, Work work) const {
    constexpr int runs = rows / warp_rows;
    for (int job = threadIdx.x / gpu::warp_size; job < items * runs; job += tile_warps) {
      if (job % runs * warp_rows < count) work(job / runs, job % runs * warp_rows + 4 * gpu::lane());
    }
  }

  __device__ __forceinline__ void store_densities(int component, int row, Four<T> squares) const {
    const T peak = __ldg(model.peaks + component);
#pragma unroll
    for (T& square : squares.at) square = max(peak - square, least_log_density<T>);
    *reinterpret_cast<Four<T>*>(shares + component * stride + row) = squares;
  }

  __device__ __forceinline__ void weigh_independent() const {
    const int table_stride = model.padded_components();
    for_warp_rows(table_stride / 4, [&](int group, int row) {
      Four<T> squares[4]{};
      const T* means = model.means + 4 * group;
      const T* factors = model.factors + 4 * group;
      const T* line = values + row;
#pragma unroll 4
      for (int column = 0; column < model.columns; ++column) {
        const Four<T> own = four_at(line + column * stride);
        const Four<T> mean = four_constants(means + column * table_stride);
        const Four<T> factor = four_constants(factors + column * table_stride);
#pragma unroll
        for (int cell = 0; cell < 16; ++cell) {
          const T whitened = (own.at[cell % 4] - mean.at[cell / 4]) * factor.at[cell / 4];
          squares[cell / 4].at[cell % 4] = fma(whitened, whitened, squares[cell / 4].at[cell % 4]);
        }
      }
#pragma unroll
      for (int member = 0; member < 4; ++member) store_densities(4 * group + member, row, squares[member]);
    });
  }

  __device__ __forceinline__ void weigh_correlated() const {
    const int outputs = model.padded_outputs();
    for_warp_rows(model.components, [&](int component, int row) {
      const T* factors = model.factors + Index{component} * outputs * model.columns;
      Four<T> squares{};
      for (int first = 0; first < model.columns; first += 8) {
        Four<T> whitened[8]{};
#pragma unroll 2
        for (int column = 0; column < min(first + 8, model.columns); ++column) {
          const Four<T> own = four_at(values + column * stride + row);
          const T mean = __ldg(model.means + column * model.padded_components() + component);
          const T* line = factors + (column * outputs + first);
          const Four<T> factor[2] = {four_constants(line), four_constants(line + 4)};
#pragma unroll
          for (int cell = 0; cell < 32; ++cell) {
            T& sum = whitened[cell / 4].at[cell % 4];
            sum = fma(own.at[cell % 4] - mean, factor[cell / 16].at[cell / 4 % 4], sum);
          }
        }
#pragma unroll
        for (int cell = 0; cell < 32; ++cell) {
          const T output = whitened[cell / 4].at[cell % 4];
          squares.at[cell % 4] = fma(output, output, squares.at[cell % 4]);
        }
      }
      store_densities(component, row, squares);
    });
  }

  __device__ void draw_shares(Index first_row) const {
    for (int item = threadIdx.x; item < model.components * rows; item += tile_threads) {
      shares[item / rows * stride + item % rows] = model.random_log_share(first_row + item % rows, item / rows);
    }
  }

  /// Turns log-densities into weighted shares. Returns this thread's part of the log-likelihood.
  __device__ __forceinline__ double normalise(const double* weights) const {
    double log_likelihood = 0;
    for (int row = threadIdx.x; row < rows; row += tile_threads) {
      T* own = shares + row;
      const int components = model.components;
      if (row >= count) {
        for (int component = 0; component < components; ++component) own[component * stride] = 0;
        continue;
      }
      T greatest = least_log_density<T>;
#pragma unroll 8
      for (int component = 0; component < components; ++component) greatest = max(greatest, own[component * stride]);
      T sum = 0;
#pragma unroll 8
      for (int component = 0; component < components; ++component) {
        const T share = exponential(own[component * stride] - greatest);
        own[component * stride] = share;
        sum += share;
      }
      const double weight = weights != nullptr ? weights[row] * model.weight_unit : 1;
      log_likelihood += weight * (double{greatest} + log(sum));
      const T scale = static_cast<T>(weight) / sum;
#pragma unroll 8
      for (int component = 0; component < components; ++component) own[component * stride] *= scale;
    }
    return log_likelihood;
  }

  __device__ __forceinline__ static T exponential(T power) {
    if constexpr (sizeof(T) == 4) return power >= least_log_share<T> ? __expf(power) : 0;
    return portable_exp(power, least_log_share<T>);
  }
};

}  // namespace orefold::mixture
