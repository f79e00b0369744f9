#pragma once

// This folder grows the trees of a forest, and single trees with `max_bins`. A large node is searched by histograms of
// its bins. A small one is searched by its values, which in a single tree are the bins again.

#include "mining/tree/growing_tree.hpp"
#include "mining/tree/node_rows.hpp"
#include "mining/tree/quantiser.hpp"

namespace orefold::tree {

/// A column's histogram has a cell for each bin, or in a small node for each value. The last is for missing values.
inline constexpr Index histogram_cells = 256;
inline constexpr Index missing_cell = histogram_cells - 1;

/// Holds a row that a tree has drawn.
struct alignas(16) SampledRow {
  std::uint32_t row;
  Label label;
  Weight weight;
};

/// Views gathered rows, which lie row after row, together with their bins.
struct BinnedRowsView {
  NodeRowsView raw;
  std::uint8_t* bins;

  OREFOLD_SHARED Index columns() const { return raw.shape.columns; }
  OREFOLD_SHARED std::uint8_t* bins_of(Index row) const { return bins + row * columns(); }

  /// Returns a row as a tree draws it, which may be with no weight.
  OREFOLD_SHARED SampledRow sampled(Index row, const Bootstrap& bootstrap) const {
    const Weight weight = raw.shape.is_weighted ? raw.weights()[row] : 1;
    return {static_cast<std::uint32_t>(row), raw.labels()[row], bootstrap.weigh(raw.numbers()[row], weight)};
  }
};

/// Sets the bins, on the host. That of a category is its code, if it is small enough, and an invalid code becomes NaN.
/// Unless the rows keep their raw values, the bins replace those.
void set_bins(Context& context, const BinnedRowsView& rows, const Quantiser& quantiser, bool keeps_raw_values);

/// Tells which side of a split a number belongs to.
struct ThresholdTest {
  double threshold;
  bool missing_goes_left;

  OREFOLD_SHARED bool is_left(double value) const {
    return (value <= threshold) | (is_missing(value) & missing_goes_left);
  }

  OREFOLD_SHARED bool bin_is_left(Index bin) const {
    return ((bin == missing_cell) & missing_goes_left) |
           ((bin != missing_cell) & (static_cast<double>(bin) <= threshold));
  }
};

}  // namespace orefold::tree
