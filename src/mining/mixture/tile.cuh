#pragma once

// This is one thread block's work on a tile of rows. Values and responsibilities lie in lines of rows, which threads
// read four at a time, so that each load feeds several multiply-adds. As on the CPU, every deviation is from its
// component's own mean.

#include "engine/tile_sums.cuh"
#include "kernels/densities.hpp"
#include "kernels/gaussians.hpp"

namespace orefold::mixture {

/// Four values that are aligned for vector loads.
template <class T>
struct alignas(16) Vec4 {
  T at[4];
};

template <class T>
__device__ __forceinline__ Vec4<T> load_vec4(const T* from) {
  return *reinterpret_cast<const Vec4<T>*>(from);
}

/// Loads four values through the read-only cache.
template <class T>
__device__ __forceinline__ Vec4<T> load_constant_vec4(const T* from) {
  uint4 words[sizeof(Vec4<T>) / 16];
#pragma unroll
  for (int word = 0; word < sizeof(Vec4<T>) / 16; ++word)
    words[word] = __ldg(reinterpret_cast<const uint4*>(from) + word);
  Vec4<T> four;
  memcpy(&four, words, sizeof four);
  return four;
}

/// One column's means and factors for four components without correlation.
template <class T>
struct Whitening {
  Vec4<T> offsets;  ///< These are the means, or if fused the means times the factors.
  Vec4<T> factors;

  /// Fusing saves a third of the work, but rounds the offset, so it is only for means that lie near zero.
  template <bool is_fused>
  __device__ __forceinline__ T of(int member, T value) const {
    return is_fused ? fma(value, factors.at[member], -offsets.at[member])
                    : (value - offsets.at[member]) * factors.at[member];
  }
};

/// A thread block's tile of rows, and the E-step that finds their responsibilities.
template <class T, bool correlated>
struct CudaTile {
  /// A multiprocessor's four schedulers must get equal numbers of warps, or the busier keep the others waiting. On an
  /// H100, 4, 6 and 8 warps took 15.3, 16.8 and 18.1 ms without correlation, and 207, 172 and 153 ms with it.
  static constexpr int warps = correlated && sizeof(T) == 4 ? 8 : 4;
  static constexpr int threads = warps * gpu::warp_size;
  static constexpr int blocks_per_multiprocessor = correlated || sizeof(T) == 8 ? 2 : 3;
  static_assert(warps <= likelihood_parts);

  static constexpr int rows = 1024 / sizeof(T);
  static constexpr int stride = rows + 4;  // Neighbouring lines then start in different banks.
  static constexpr int warp_rows = 4 * gpu::warp_size;

  static constexpr int runs = rows / warp_rows;

  const GaussiansView<T>& model;
  T* values;
  T* responsibilities;
  int count = 0;

  // These say where this thread starts to load. It keeps to one column where it can.
  int load_width;
  int row_step;
  int first_row;
  int first_column;

  __device__ CudaTile(const GaussiansView<T>& model, T* lines)
      : model(model),
        values(lines),
        responsibilities(lines + model.padded_columns() * stride),
        load_width(min(model.columns, threads)),
        row_step(threads / load_width),
        first_row(threadIdx.x / load_width),
        first_column(threadIdx.x % load_width) {}

  __host__ __device__ static int lines(const GaussiansView<T>& model) {
    return model.padded_columns() + model.padded_components();
  }

  /// The rows after `count` keep what they held, and get no responsibility.
  __device__ __forceinline__ void load(const T* __restrict__ from) const {
    constexpr int loads_in_flight = 16;
    for (int column = first_column; column < model.columns && first_row < row_step; column += load_width) {
      const T* source = from + first_row * model.columns + column;
      T* line = values + column * stride;
      const int source_step = row_step * model.columns;
      int row = first_row;
      for (; row + (loads_in_flight - 1) * row_step < count; row += loads_in_flight * row_step) {
        T batch[loads_in_flight];
#pragma unroll
        for (int turn = 0; turn < loads_in_flight; ++turn, source += source_step) batch[turn] = __ldcs(source);
#pragma unroll
        for (int turn = 0; turn < loads_in_flight; ++turn) line[row + turn * row_step] = batch[turn];
      }
#pragma unroll 4
      for (; row < count; row += row_step, source += source_step) line[row] = __ldcs(source);
    }
  }

  __device__ __forceinline__ void store_densities(int component, int row, Vec4<T> squares) const {
    const T peak = __ldg(model.peaks + component);
#pragma unroll
    for (T& square : squares.at) square = max(peak - square, least_log_density<T>);
    *reinterpret_cast<Vec4<T>*>(responsibilities + component * stride + row) = squares;
  }

  /// A thread takes four rows and four components. Neighbours share the rows, which halves the cost of loading them.
  template <bool is_fused>
  __device__ __forceinline__ void find_independent_densities(const Whitening<T>* table) const {
    constexpr int stretches = 2 * runs;
    const int groups = model.padded_components() / 4;
    for (int job = threadIdx.x / gpu::warp_size; job < (groups + 1) / 2 * stretches; job += warps) {
      const int group = job / stretches * 2 + gpu::lane() % 2;
      const int row = job % stretches * (warp_rows / 2) + gpu::lane() / 2 * 4;
      if (group >= groups) continue;
      Vec4<T> squares[4]{};
      const Whitening<T>* entries = table + group * (model.padded_columns() + 1);
#pragma unroll 1
      for (int first = 0; first < model.columns; first += 4) {
#pragma unroll
        for (int column = first; column < first + 4; ++column) {
          const Whitening<T> entry = entries[column];
          const Vec4<T> own = load_vec4(values + column * stride + row);
#pragma unroll
          for (int cell = 0; cell < 16; ++cell) {
            const T whitened = entry.template of<is_fused>(cell / 4, own.at[cell % 4]);
            squares[cell / 4].at[cell % 4] = fma(whitened, whitened, squares[cell / 4].at[cell % 4]);
          }
        }
      }
#pragma unroll
      for (int member = 0; member < 4; ++member) store_densities(4 * group + member, row, squares[member]);
    }
  }

  /// A warp takes one component, and a run of the rows.
  __device__ __forceinline__ void find_correlated_densities() const {
    const int outputs = model.padded_outputs();
    for (int job = threadIdx.x / gpu::warp_size; job < model.components * runs; job += warps) {
      const int component = job / runs;
      const int row = job % runs * warp_rows + 4 * gpu::lane();
      const T* factors = model.factors + Index{component} * outputs * model.columns;
      Vec4<T> squares{};
      for (int first = 0; first < model.columns; first += 8) {
        Vec4<T> whitened[8]{};
#pragma unroll 2
        for (int column = 0; column < min(first + 8, model.columns); ++column) {
          const Vec4<T> own = load_vec4(values + column * stride + row);
          const T mean = __ldg(model.means + column * model.padded_components() + component);
          const T* line = factors + (column * outputs + first);
          const Vec4<T> factor[2] = {load_constant_vec4(line), load_constant_vec4(line + 4)};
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
    }
  }

  __device__ void draw_responsibilities(Index start) const {
    for (int item = threadIdx.x; item < model.components * rows; item += threads) {
      responsibilities[item / rows * stride + item % rows] =
          model.random_log_responsibility(start + item % rows, item / rows);
    }
  }

  /// Turns log-densities into weighted responsibilities. Returns this thread's part of the log-likelihood.
  __device__ __forceinline__ double normalise(const double* weights) const {
    /// One value for each of this thread's rows.
    struct alignas(8) ThreadValues {
      T at[runs];
    };
    const int first = threadIdx.x * runs;
    if (first >= rows) return 0;
    const auto at = [&](int component) -> ThreadValues& {
      return *reinterpret_cast<ThreadValues*>(responsibilities + component * stride + first);
    };
    // A whole group is loaded before any of it is stored, so that the loads do not wait for each other.
    const auto for_components = [&](auto change) {
#pragma unroll 2
      for (int group = 0; group < model.components; group += 4) {
        ThreadValues own[4] = {at(group), at(group + 1), at(group + 2), at(group + 3)};
#pragma unroll
        for (int cell = 0; cell < 4 * runs; ++cell) change(cell % runs, own[cell / runs].at[cell % runs]);
#pragma unroll
        for (int member = 0; member < 4; ++member) at(group + member) = own[member];
      }
    };
    for (int padding = model.components; padding % 4 != 0; ++padding) {
#pragma unroll
      for (T& density : at(padding).at) density = 2 * least_log_density<T>;
    }
    ThreadValues greatest = at(0);
    ThreadValues scale{};
    for_components([&](int row, T density) { greatest.at[row] = max(greatest.at[row], density); });
    for_components([&](int row, T& responsibility) {
      scale.at[row] += responsibility = exponential(responsibility - greatest.at[row]);
    });
    double log_likelihood = 0;
#pragma unroll
    for (int row = 0; row < runs; ++row) {
      const double weight =
          first + row >= count ? 0 : (weights != nullptr ? weights[first + row] * model.weight_unit : 1);
      log_likelihood += weight * (double{greatest.at[row]} + log(scale.at[row]));
      scale.at[row] = static_cast<T>(weight) / scale.at[row];
    }
    for_components([&](int row, T& responsibility) { responsibility *= scale.at[row]; });
    return log_likelihood;
  }

  __device__ __forceinline__ static T exponential(T power) {
    if constexpr (sizeof(T) == 8) {
      return portable_exp(power, least_log_responsibility<T>);
    } else {
      T result;
      asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(power * 1.442695041F));
      return result;
    }
  }
};

}  // namespace orefold::mixture
