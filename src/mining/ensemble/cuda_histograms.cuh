#pragma once

#include "core/cuda_launch_batch.cuh"
#include "mining/ensemble/histograms.hpp"

namespace orefold::ensemble {

/// Views a HistogramLayout on the GPU, where every histogram has wide cells.
struct DeviceLayout {
  const std::int32_t* missing_bins;
  const Index* tile_starts;
  Index columns;
  Index tiles;
  Index cells;

  static DeviceLayout of(const HistogramLayout& layout, gpu::DeviceArrays& arrays) {
    return {arrays(layout.missing_bins), arrays(layout.tile_starts), layout.columns(), layout.tiles(), layout.cells()};
  }

  OREFOLD_SHARED Index words() const { return Cells::planes * cells; }
};

/// Views binned rows on the GPU, given the distances between rows and between column blocks.
struct DeviceBins {
  const std::uint8_t* first;
  Index row_stride;
  Index block_stride;

  __device__ const std::uint8_t* of(Index row, Index column) const {
    const auto own = static_cast<std::size_t>(column);
    return first + own / block_columns * block_stride + row * row_stride + own % block_columns;
  }
};

/// Names consecutive rows on the GPU, and the histogram that they belong to.
struct HistogramRun {
  const QuantisedRow* rows;
  Index count;
  Index* words;
};

/// Gives a batch the work of adding each run to its histogram.
void add_runs(gpu::LaunchBatch& batch, const DeviceLayout& layout, const DeviceBins& bins,
              std::span<const HistogramRun> runs);

}  // namespace orefold::ensemble
