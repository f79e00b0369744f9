#pragma once

// These kernels take sparse rows through a network's first layer, and sum its gradient. Both add in a fixed order.

#include "core/cuda.cuh"
#include "kernels/neural.hpp"

namespace orefold::mlp {

/// Sets the first layer's outputs in every tile, before their activation. A thread has one row and unit.
template <class T>
void multiply_sparse_rows(const NetworkView& network, const Examples& examples, SweepGoal goal, Index units) {
  gpu::for_items<1>(round_up(examples.count, gpu::warp_size) * units, [=] __device__(Index item) {
    const Index number = item / units;
    const Index unit = item % units;
    const SparseRow inputs = neural::sparse_inputs<T>(network, examples, goal, number);
    const T* weights = static_cast<const T*>(network.parameters) + unit * network.sparse.unit_step;
    T sum = 0;
#pragma unroll 4
    for (Index entry = 0; entry < inputs.size; ++entry)
      sum = fma(static_cast<T>(inputs.values[entry]), weights[inputs.columns[entry] * network.sparse.input_step], sum);
    T* row = neural::place_in_tiles<T, gpu::warp_size>(network, number);
    row[(network.layers[0].output_line + unit) * gpu::warp_size] =
        sum + weights[network.sparse.inputs * network.sparse.input_step];
  });
}

/// Adds some entries of a swept row to the gradient. A lane always has the same units, so no two lanes share a sum.
template <class T>
__device__ void add_row_gradient(const NetworkView& network, const Entries& entries, Index first, Index count,
                                 Index number) {
  const Index units = network.layers[0].units;
  const T* deltas =
      neural::place_in_tiles<T, gpu::warp_size>(network, number) + network.layers[0].delta_line * gpu::warp_size;
  for (Index unit = gpu::lane(); unit < units; unit += gpu::warp_size) {
    const double delta = deltas[unit * gpu::warp_size];
    for (Index entry = first; entry < first + count; ++entry)
      network.sums[entries.indices[entry] * units + unit] += entries.values[entry] * delta;
  }
}

/// A warp has a range of `length` inputs. Its lanes search a tile's rows for entries in the range, and then all take
/// the rows that have some, in order.
template <class T>
__global__ void add_range_gradients(const __grid_constant__ NetworkView network,
                                    const __grid_constant__ Examples examples, Index length) {
  for (Index range = gpu::first_item() / gpu::warp_size; range * length < network.sparse.inputs;
       range += gpu::item_step() / gpu::warp_size) {
    for (Index start = 0; start < examples.count; start += gpu::warp_size) {
      SparseRow own{examples.entries.indices};
      if (const Index number = start + gpu::lane(); number < examples.count)
        own = neural::entries_between(examples.sparse_row(number), range * length, (range + 1) * length);
      const Index first = own.columns - examples.entries.indices;
      for (unsigned rows = __ballot_sync(gpu::all_lanes, own.size > 0); rows != 0; rows &= rows - 1) {
        const int row = __ffs(static_cast<int>(rows)) - 1;
        add_row_gradient<T>(network, examples.entries, __shfl_sync(gpu::all_lanes, first, row),
                            __shfl_sync(gpu::all_lanes, own.size, row), start + row);
      }
    }
  }
}

/// Adds the swept rows to the gradient sums of the first layer's weights.
template <class T>
void add_sparse_gradients(const NetworkView& network, const Examples& examples) {
  constexpr Index most_ranges = 8192;  // This many warps fill a large GPU.
  const Index length = divide_up(network.sparse.inputs, most_ranges);
  gpu::launch(add_range_gradients<T>, gpu::grid_for(divide_up(network.sparse.inputs, length) * gpu::warp_size), network,
              examples, length);
}

}  // namespace orefold::mlp
