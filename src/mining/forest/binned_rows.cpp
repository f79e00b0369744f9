#include "mining/forest/binned_rows.hpp"

#include "mining/tree/cpu_rows.hpp"

namespace orefold::forest {

void set_bins(const BinnedRowsView& rows, const tree::Quantiser& quantiser, InstructionSet set, Index first, Index last) {
  constexpr Index batch = 256;
  const tree::QuantiserView view = quantiser.view(host_arrays);
  visit_real(rows.raw.shape.type, [&]<class T>(T) {
    std::array<T, batch> values;
    for (; first < last; first += batch) {
      const Index count = std::min(batch, last - first);
      for (Index column = 0; column < rows.columns(); ++column) {
        if (!view.has_bins(column)) continue;
        for (Index at = 0; at < count; ++at) values[at] = rows.raw.at<T>(column, first + at);
        tree::replace_with_bins(view, set, column, std::span(values.data(), count));
        for (Index at = 0; at < count; ++at)
          rows.bins_of(first + at)[column] = is_missing(values[at]) ? missing_cell : static_cast<std::uint8_t>(values[at]);
      }
    }
  });
}

}  // namespace orefold::forest
