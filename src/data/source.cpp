#include "data/source.hpp"

#include <algorithm>
#include <utility>

#include "core/message.hpp"
#include "orefold/error.hpp"

namespace orefold {

Source::Source(Schema schema) : schema_(std::move(schema)) {
  if (schema_.layout == FeatureLayout::dense && (schema_.columns < 1 || schema_.columns > max_columns)) {
    throw InputError(message("The data has ", schema_.columns, " columns. It needs 1 to ", max_columns, " columns."));
  }
}

Index Source::rows_within(Index window_bytes) const {
  constexpr Index usual_bytes = Index{32} << 20;
  return std::max<Index>(std::min(usual_bytes, window_bytes) / schema_.row_bytes(), 1);
}

}  // namespace orefold
