#include "mining/tree/quantiser.hpp"

#include <algorithm>
#include <bit>

#include "core/random.hpp"
#include "mining/tree/best_split.hpp"

namespace orefold::tree {
namespace {

/// Picks one row from each of some equal stretches. Their number depends on no resource setting, so neither do the
/// bins.
std::vector<Index> rows_to_sample(const Dataset& data, Index bins) {
  constexpr Index most_values = Index{1} << 21;
  const Index wanted = std::clamp(most_values / data.columns(), 2 * bins, std::max<Index>(128 * bins, 1 << 14));
  const Index rows = data.rows();
  std::vector<Index> chosen(std::min(wanted, rows));
  const Index count = std::ssize(chosen);
  const auto start = [&](Index number) { return rows / count * number + rows % count * number / count; };
  for (Index number = 0; number < count; ++number) {
    chosen[number] =
        start(number) + static_cast<Index>(RandomStream{}.bits(number) % (start(number + 1) - start(number)));
  }
  return chosen;
}

/// Returns a column's bin edges. Each value gets its own bin if they are few enough. Otherwise each bin takes its share
/// of the rows that are left.
std::vector<double> edges_among(std::vector<double> values, Index bins) {
  std::ranges::sort(values);
  const Index count = std::ssize(values);
  Index gaps = 0;
  for (Index at = 1; at < count; ++at) gaps += values[at - 1] < values[at] ? 1 : 0;
  std::vector<double> edges;
  for (Index at = 1, start = 0; at < count; ++at) {
    if (values[at - 1] == values[at]) continue;
    const Index bins_left = bins - std::ssize(edges);
    if (gaps-- >= bins_left && (at - start) * bins_left < count - start) continue;
    edges.push_back(threshold_between(values[at - 1], values[at]));
    start = at;
  }
  edges.push_back(HUGE_VAL);
  return edges;
}

void find_bins(Dataset& data, Index bins, Quantiser& quantiser) {
  const std::vector<Index> rows = rows_to_sample(data, bins);
  const Reservation room =
      data.context().budget(host).reserve(std::ssize(rows) * data.columns() * 8, "the sample that sets the bins");
  const GatheredRows sample = data.gather(rows);
  std::vector<std::vector<double>> edges(data.columns());
  data.context().for_ranges(data.columns(), 100 * std::ssize(rows), [&](Index first, Index last) {
    for (Index column = first; column < last; ++column) {
      std::vector<double> values;
      for (Index row = 0; row < std::ssize(rows) && quantiser.categories[column] == 0; ++row) {
        const double value = sample.rows[row][column];
        if (!is_missing(value) && sample.weights[row] > 0) values.push_back(value);
      }
      edges[column] = edges_among(std::move(values), bins);
    }
  });
  quantiser.edge_starts = {0};
  for (const std::vector<double>& own : edges) {
    quantiser.edges.insert(quantiser.edges.end(), own.begin(), own.end());
    quantiser.edge_starts.push_back(std::ssize(quantiser.edges));
  }
}

}  // namespace

Quantiser Quantiser::of(Dataset& data, const Options& options) {
  const ValueRange extent = validate_input(data, any_finite);
  Quantiser quantiser{options.classes, options.categories};
  quantiser.categories.resize(data.columns());
  if (data.is_weighted() || !options.class_weights.empty()) {
    quantiser.class_weights = options.class_weights;
    quantiser.class_weights.resize(options.classes, 1);
    const int row_bits = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(data.rows())));
    quantiser.exponent = 62 - row_bits - extent.weights.high - BitRange::of(quantiser.class_weights).high;
  }
  if (options.max_bins > 0) find_bins(data, options.max_bins, quantiser);
  return quantiser;
}

}  // namespace orefold::tree
