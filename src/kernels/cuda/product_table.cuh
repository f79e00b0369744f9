#pragma once

#include "core/cuda.cuh"
#include "kernels/product_table.hpp"

namespace orefold::gpu {

/// Builds the table of some points on the host, and returns a view of its copy in `arrays`.
template <class Real>
ProductView<Real> send_product_table(Context& context, DeviceArrays& arrays, const Entries& points, Index columns,
                                     double magnitude) {
  return ProductTable<Real>(context, points, columns, magnitude).copied([&]<class T>(const T* values, Index count) {
    T* copy = arrays.allocate<T>(std::max<Index>(count, 1));
    if (count > 0) queue_upload(copy, std::span(values, count));
    return copy;
  });
}

}  // namespace orefold::gpu
