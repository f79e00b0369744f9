#include "mining/tree/binned/binned_rows.hpp"

#include "core/host_array.hpp"

namespace orefold::tree {
namespace {

/// Holds the ordered keys of a column's edges, padded so that every search takes the same steps.
using EdgeKeys = std::array<Index, histogram_cells>;

Index bin_among(const EdgeKeys& edges, double value) {
  const Index key = key_of(value);
  Index bin = 0;
#pragma GCC unroll 8
  for (Index half = histogram_cells / 2; half > 0; half /= 2) bin += half & -Index{edges[bin + half - 1] < key};
  return bin;
}

template <class T>
void set_bins_of(const BinnedRowsView rows, const QuantiserView quantiser, const EdgeKeys* edges, bool keeps_raw_values,
                 Index first, Index last) {
  const Index columns = rows.columns();
  for (Index column = 0; column < columns; ++column) {
    T* values = &rows.raw.at<T>(column, 0);
    std::uint8_t* bins = rows.bins + column;
    for (Index at = first * columns; at < last * columns; at += columns) {
      const bool is_category = quantiser.categories[column] > 0;
      const T seen = is_category              ? static_cast<T>(quantiser.value(values[at], column))
                     : is_missing(values[at]) ? values[at]
                                              : static_cast<T>(bin_among(edges[column], values[at]));
      bins[at] = seen < missing_cell ? static_cast<std::uint8_t>(seen) : missing_cell;
      if (is_category || !keeps_raw_values) values[at] = seen;
    }
  }
}

}  // namespace

void set_bins(Context& context, const BinnedRowsView& rows, const Quantiser& quantiser, bool keeps_raw_values) {
  constexpr Index batch = 256;
  const HostArray<EdgeKeys> edges(context.budget(host), rows.columns(), "the edges of bins");
  for (Index column = 0; column < rows.columns(); ++column) {
    edges[column].fill(INT64_MAX);
    std::ranges::transform(quantiser.bins.of_feature(column), edges[column].begin(), key_of);
  }
  context.for_ranges(rows.raw.capacity, 64 * rows.columns(), [&](Index first, Index last) {
    for (; first < last; first += batch) {
      visit_real(rows.raw.shape.type, [&]<class T>(T) {
        set_bins_of<T>(rows, quantiser.view(host_arrays), edges.data(), keeps_raw_values, first,
                       std::min(first + batch, last));
      });
    }
  });
}

}  // namespace orefold::tree
