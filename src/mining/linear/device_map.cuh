#pragma once

// Computes the outputs of a LinearMap on a GPU.

#include "engine/shard.hpp"
#include "mining/linear/product.cuh"

namespace orefold::linear {

/// This many neighbouring lanes share a row, where a map has one output.
inline constexpr int row_lanes = 8;

/// Returns a row's only output to each of its lanes. Whole warps call it.
template <class T>
__device__ double single_output(const MapView& map, const Block& block, Index row) {
  const T* values = static_cast<const T*>(block.values) + row * block.columns;
  const int own = threadIdx.x % row_lanes;
  double total = 0;
  const auto add_numbers = [&](const auto& column_of) {
#pragma unroll 4
    for (int number = own; number < map.numbers; number += row_lanes)
      total = fma(values[column_of(number)] - map.shift[number], map.coefficients[number], total);
  };
  if (map.columns == nullptr) add_numbers([](int number) { return number; });
  if (map.columns != nullptr) add_numbers([&](int number) { return map.columns[number]; });
  for (Index input = map.numbers + own; input < map.inputs(); input += row_lanes)
    total += map.input<T>(block, row, input) * map.coefficients[input];
  for (int number = own; number < map.categorical; number += row_lanes)
    total += map.coefficients[map.term<T>(block, row, number)];
  for (int distance = row_lanes / 2; distance > 0; distance /= 2)
    total += __shfl_xor_sync(gpu::all_lanes, total, distance);
  return total;
}

template <class T>
__global__ void write_single_outputs(MapView map, Block block, double* outputs, Index stride) {
  for (Index item = gpu::first_item(); (item - gpu::lane()) / row_lanes < block.rows; item += gpu::item_step()) {
    const Index row = item / row_lanes;
    const double output = single_output<T>(map, block, min(row, block.rows - 1));
    if (row < block.rows && item % row_lanes == 0) outputs[row * stride] = output;
  }
}

template <class T>
__global__ void __launch_bounds__(product_threads, 4)
    write_outputs(const __grid_constant__ InputMatrix<T> inputs, double* outputs, Index stride) {
  __shared__ double staged[2][staged_doubles];
  const MapView& map = inputs.map;
  const DoubleMatrix coefficients{map.coefficients, map.inputs(), map.outputs};
  const Index across = (map.outputs + product_side - 1) / product_side;
  for (Index item = blockIdx.x; item / across * product_side < inputs.rows; item += gridDim.x) {
    const Index top = item / across * product_side;
    const Index side = item % across * product_side;
    TileProduct product;
    for (Index first = 0; first < inputs.columns; first += product_depth) {
      stage<product_side, product_depth>(inputs, top, first, staged[0]);
      stage<product_depth, product_side>(coefficients, first, side, staged[1]);
      __syncthreads();
      if (side + TileProduct::warp_column() < map.outputs) product.add<false>(staged[0], staged[1]);
      __syncthreads();
    }
    product.for_sums([&](int row, int column, double sum) {
      if (top + row < inputs.rows && side + column < map.outputs) outputs[(top + row) * stride + side + column] = sum;
    });
  }
}

template <class T>
__global__ void write_sparse_outputs(MapView map, const double* constants, Block block, double* outputs, Index stride) {
  for (Index item = gpu::first_item(); item < block.rows * map.outputs; item += gpu::item_step()) {
    const Index row = item / map.outputs;
    const Index output = item - row * map.outputs;
    outputs[row * stride + output] = map.sparse_output(block, row, output, constants[output]);
  }
}

/// A map on a GPU, with room for the outputs of some rows.
template <class T>
class DeviceMap {
 public:
  /// Each row's outputs are followed by `spare` doubles.
  DeviceMap(const LinearMap& map, Shard& shard, Index spare = 0)
      : arrays_(shard.budget()), view_(map.view(arrays_)), stride_(map.outputs + spare) {
    const Index doubles = std::min(Index{1} << 23, shard.budget().available() / 64);
    part_rows_ = round_up(std::clamp<Index>(doubles / std::max<Index>(stride_, 1), 1, shard.rows() + 1), product_side);
    if (shard.is_sparse()) sparse_constants_ = arrays_(map.sparse_constants());
    if (map.outputs > 0) outputs_ = arrays_.allocate<double>(part_rows_ * stride_);
  }

  const MapView& view() const { return view_; }
  gpu::DeviceArrays& arrays() { return arrays_; }
  Index stride() const { return stride_; }
  Index part_rows() const { return part_rows_; }

  /// Cuts a block into parts, and calls `use(part, outputs)` for each.
  template <class Use>
  void for_outputs(const Block& block, Index output_bytes, const Use& use) const {
    for (Index first = 0; first < block.rows; first += part_rows_) {
      const Block part = block.part(first, std::min(part_rows_, block.rows - first), output_bytes);
      compute(part);
      use(part, outputs_);
    }
  }

  void compute(const Block& part) const {
    if (sparse_constants_ != nullptr) {
      return gpu::launch(write_sparse_outputs<T>, gpu::grid_for(part.rows * view_.outputs), view_, sparse_constants_,
                         part, outputs_, stride_);
    }
    if (view_.outputs == 1)
      return gpu::launch(write_single_outputs<T>, gpu::grid_for(part.rows * row_lanes), view_, part, outputs_, stride_);
    const Index tiles = divide_up(part.rows, product_side) * divide_up(view_.outputs, product_side);
    gpu::launch(write_outputs<T>, {tiles, product_threads}, InputMatrix<T>(view_, part), outputs_, stride_);
    if (view_.categorical == 0) return;
    gpu::for_items<1>(part.rows * view_.outputs,
                      [map = view_, part, outputs = outputs_, stride = stride_] __device__(Index at) {
                        const Index row = at / map.outputs;
                        const Index output = at % map.outputs;
                        double total = outputs[row * stride + output];
                        for (Index number = 0; number < map.categorical; ++number)
                          total += map.coefficients[map.template term<T>(part, row, number) * map.outputs + output];
                        outputs[row * stride + output] = total;
                      });
  }

 private:
  gpu::DeviceArrays arrays_;
  MapView view_;
  Index stride_;
  Index part_rows_ = 0;
  double* outputs_ = nullptr;
  const double* sparse_constants_ = nullptr;
};

/// Returns a step for the shard's type of values.
template <template <class> class Typed, class Pass>
std::unique_ptr<Step> typed_step(const Pass& pass, Shard& shard) {
  if (shard.type() == Scalar::float32) return std::make_unique<Typed<float>>(pass, shard);
  return std::make_unique<Typed<double>>(pass, shard);
}

}  // namespace orefold::linear
