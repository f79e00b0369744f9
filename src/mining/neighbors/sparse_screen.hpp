#pragma once

#include "kernels/measure.hpp"
#include "kernels/product_table.hpp"

namespace orefold::neighbors {

/// Rules out pairs of sparse rows by their product in floats. A pair may lie under its query's ceiling only if
/// `2 * product - query_share` is at least `row_share`.
struct SparseScreen {
  double norms;  ///< This is 1 for a squared distance, which includes the squared lengths, and 0 for a product.
  double error;
  double scale;

  static bool suits(const Measure& measure) { return measure.is_squared() || measure.metric == Metric::inner_product; }

  OREFOLD_SHARED double row_share(double norm) const { return (norms - error) * norm - ProductBounds::underflow; }

  OREFOLD_SHARED double query_share(double norm, double ceiling) const {
    return (norms - error) * norm - (2 - norms) * (ceiling * scale * scale);
  }
};

}  // namespace orefold::neighbors
