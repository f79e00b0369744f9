#pragma once

#include "core/host_array.hpp"
#include "engine/shard.hpp"
#include "kernels/cpu/kernels.hpp"
#include "kernels/linear.hpp"
#include "kernels/sparse_lines.hpp"
#include "mining/linear/linear_map.hpp"

namespace orefold::linear {

/// A LinearMap as the CPU's threads share it, with the sizes of their tiles.
struct CpuMap {
  static constexpr Index most_tile_rows = 128;

  /// With `is_for_gram`, tiles are long, as their products are then most of the work.
  CpuMap(const LinearMap& map, Shard& shard, bool is_for_gram);

  /// Returns the memory of one RowTile.
  Index tile_bytes() const { return 8 * tile_rows * (stride + output_stride + view.categorical); }

  MapView view;
  Budget& budget;
  const CpuKernels& kernels;
  InstructionSet instructions;
  Index stride;         ///< A tile has this many doubles for each row's inputs, and none for a sparse row.
  Index output_stride;  ///< It has this many for each row's outputs.
  Index tile_rows;
  HostArray<double> padded;  ///< These are the inputs' coefficients, with the stride of the outputs.
  std::vector<double> sparse_constants;
};

/// One thread's copy of a few rows as a map's inputs, with their terms and their outputs.
class RowTile {
 public:
  explicit RowTile(const CpuMap& map);

  /// Takes the rows of a block from `first` on, as many as fit, and computes their outputs.
  void load(const Block& block, Index first);

  Index rows() const { return rows_; }
  double* inputs(Index row = 0) const { return inputs_.data() + row * map_.stride; }
  double* outputs(Index row = 0) const { return outputs_.data() + row * map_.output_stride; }
  std::span<const Index> terms(Index row) const {
    return {terms_.data() + row * map_.view.categorical, static_cast<std::size_t>(map_.view.categorical)};
  }

 private:
  template <class T>
  void load_inputs(const Block& block, Index first, const T* values);
  void multiply();
  void multiply_sparse(const Block& block, Index row, double* outputs);

  const CpuMap& map_;
  Index rows_ = 0;
  HostArray<double> inputs_;
  HostArray<double> outputs_;
  HostArray<Index> terms_;
  std::vector<ScaledLine<double>> lines_;
};

/// Returns an array of zeros.
HostArray<double> zeros_in(Budget& budget, Index size);

}  // namespace orefold::linear
