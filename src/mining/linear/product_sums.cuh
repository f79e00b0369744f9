#pragma once

// Sums the products of two matrices' columns over all rows. Run r of the rows belongs to slice r modulo their number,
// and each slice has sums of its own. So the order of additions is fixed, however the rows are cut into launches.

#include "engine/shard.hpp"
#include "mining/linear/product.cuh"

namespace orefold::linear {

/// A kernel's view of ProductSums.
struct ProductSumsView {
  Index height;
  Index width;
  bool is_symmetric;  ///< If true, both factors are one matrix, and only the upper triangle is summed.
  Index slices = 0;
  double* sums = nullptr;  ///< These are [slice][left column][right column].

  OREFOLD_SHARED Index tiles_across() const { return (width + product_side - 1) / product_side; }
  OREFOLD_SHARED Index tiles() const {
    const Index down = (height + product_side - 1) / product_side;
    return is_symmetric ? down * (down + 1) / 2 : down * tiles_across();
  }
};

/// `offset` numbers the factors' first row within the shard.
template <class Left, class Right>
__global__ void __launch_bounds__(product_threads, 4)
    add_products(const __grid_constant__ Left left, const __grid_constant__ Right right, const double* weights,
                 Index offset, ProductSumsView view) {
  __shared__ double staged[2][staged_doubles];
  for (Index item = blockIdx.x; item < view.tiles() * view.slices; item += gridDim.x) {
    const Index slice = item / view.tiles();
    Index top = 0;
    Index across = item % view.tiles();
    while (across >= view.tiles_across()) {
      top += product_side;
      across -= view.tiles_across() - (view.is_symmetric ? top / product_side : 0);
    }
    const Index side = across * product_side;
    const bool is_staged_once = view.is_symmetric && top == side && weights == nullptr;
    const bool has_work = top + TileProduct::warp_row() < view.height &&
                          side + TileProduct::warp_column() < view.width &&
                          !(view.is_symmetric && top + TileProduct::warp_row() > side + TileProduct::warp_column());
    double* sums = view.sums + (slice * view.height + top) * view.width + side;
    const auto is_inside = [&](int row, int column) { return top + row < view.height && side + column < view.width; };
    TileProduct product;
    product.for_sums(
        [&](int row, int column, double& sum) { sum = is_inside(row, column) ? sums[row * view.width + column] : 0; });
    const Index first_run = (slice + view.slices - offset / product_depth % view.slices) % view.slices;
    for (Index first = first_run * product_depth; first < left.rows; first += view.slices * product_depth) {
      stage<product_depth, product_side>(left, first, top, staged[0], weights);
      if (!is_staged_once) stage<product_depth, product_side>(right, first, side, staged[1]);
      __syncthreads();
      if (has_work) product.add<true>(staged[0], staged[is_staged_once ? 0 : 1]);
      __syncthreads();
    }
    product.for_sums([&](int row, int column, double sum) {
      if (is_inside(row, column)) sums[row * view.width + column] = sum;
    });
  }
}

/// The sums of one pass. Blocks must start at multiples of `product_depth` rows.
class ProductSums {
 public:
  ProductSums(Shard& shard, Index height, Index width, bool is_symmetric) : view_{height, width, is_symmetric} {
    // The number of slices decides the rounding, so the memory limit must have no say in it.
    const auto* kernel = reinterpret_cast<const void*>(add_products<DoubleMatrix, DoubleMatrix>);
    const Index resident = gpu::prepare_kernel(kernel, product_threads, 0);
    view_.slices = std::max<Index>(std::min(resident / view_.tiles(), shard.rows() / (4 * width + 256)), 1);
    const Index bytes = view_.slices * height * width * Index{sizeof(double)};
    sums_ = shard.budget().allocate(bytes, "the matrix of cross products");
    view_.sums = sums_.data<double>();
    gpu::clear(view_.sums, bytes);
  }

  template <class Left, class Right>
  void add(const Block& block, const Left& left, const Right& right, const double* weights = nullptr) const {
    gpu::launch(add_products<Left, Right>, {view_.tiles() * view_.slices, product_threads}, left, right, weights,
                block.offset, view_);
  }

  /// Adds up the slices, and returns the sums as [left column][right column].
  std::vector<double> finish() const {
    const Index size = view_.height * view_.width;
    gpu::for_items<1>(size, [view = view_, size] __device__(Index at) {
      double total = 0;
#pragma unroll 8
      for (Index slice = 0; slice < view.slices; ++slice) total += view.sums[slice * size + at];
      view.sums[at] = total;
    });
    return gpu::to_host(view_.sums, size);
  }

 private:
  ProductSumsView view_;
  Buffer sums_;
};

}  // namespace orefold::linear
