#include "mining/tree/quantiser.hpp"

#include <algorithm>

#include "orefold/error.hpp"

namespace orefold::tree {

Quantiser Quantiser::of(Dataset& data, const Options& options) {
  const ValueRange extent = validate_input(data, any_finite);
  const bool has_targets = is_for_targets(options.criterion);
  const Index outputs = std::max<Index>(data.target_count(), 1);
  Quantiser quantiser{has_targets ? 2 * outputs : options.classes, has_targets, options.categories};
  quantiser.outputs = outputs;
  quantiser.criterion = options.criterion;
  quantiser.is_basic = outputs == 1 && has_basic_options(options);
  quantiser.has_missing = extent.has_missing;
  quantiser.categories.resize(data.width());
  // A target's share of a weight needs many units, even where all the rows weigh the same.
  if (has_targets || data.is_weighted() || !options.class_weights.empty()) {
    auto& [class_weights, exponent] = quantiser.weights;
    class_weights = options.class_weights;
    class_weights.resize(quantiser.classes, 1);
    const int row_bits = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(data.rows())));
    quantiser.model_exponent = exponent =
        62 - row_bits - quantiser.output_bits() - extent.weights.high - BitRange::of(class_weights).high;
  }
  if (options.max_bins > 0) quantiser.bins = choose_bins(data, quantiser.categories, options.max_bins);
  return quantiser;
}

void refuse_weightless_rows() {
  throw InputError("class_weight and sample_weight leave every row a weight of zero.");
}

}  // namespace orefold::tree
