#include "mining/tree/binned/binned_rows.hpp"

namespace orefold::tree {

void set_bins(Context& context, const BinnedRowsView& rows, const Quantiser& quantiser, bool keeps_raw_values) {
  context.for_ranges(rows.raw.capacity, 64 * rows.columns(), [&](Index first, Index last) {
    visit_real(rows.raw.shape.type, [&, view = quantiser.view(host_arrays), columns = rows.columns()]<class T>(T) {
      T* value = &rows.raw.at<T>(0, first);
      std::uint8_t* bin = rows.bins_of(first);
      for (Index row = first; row < last; ++row) {
        for (Index column = 0; column < columns; ++column, ++value, ++bin) {
          const double seen = view.value(*value, column);
          *bin = seen < missing_cell ? static_cast<std::uint8_t>(seen) : missing_cell;
          if (!keeps_raw_values || view.categories[column] > 0) *value = static_cast<T>(seen);
        }
      }
    });
  });
}

}  // namespace orefold::tree
