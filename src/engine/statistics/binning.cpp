#include "engine/statistics/binning.hpp"

#include <algorithm>
#include <numeric>

#include "core/random.hpp"

namespace orefold {
namespace {

/// Picks one row from each of some equal stretches.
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
  return edges;
}

/// Returns each category's bin. Of categories that are equally common, the lower code goes first.
std::vector<std::uint16_t> bins_of_categories(std::span<const double> codes, Index categories, Index bins) {
  std::vector<std::int32_t> order(categories);
  std::iota(order.begin(), order.end(), 0);
  if (categories > bins) {
    std::vector<Index> counts(categories);
    for (const double code : codes) {
      if (code >= 0 && code < static_cast<double>(categories)) ++counts[static_cast<Index>(code)];
    }
    std::ranges::stable_sort(order, std::greater{}, [&](std::int32_t code) { return counts[code]; });
  }
  std::vector<std::uint16_t> table(categories);
  for (Index rank = 0; rank < categories; ++rank)
    table[order[rank]] = static_cast<std::uint16_t>(std::min(rank, bins - 1));
  return table;
}

}  // namespace

BinEdges choose_bins(Dataset& data, const Categories& categories, Index bins) {
  const std::vector<Index> rows = rows_to_sample(data, bins);
  const Reservation room =
      data.context().budget(host).reserve(std::ssize(rows) * data.columns() * 8, "the sample that sets the bins");
  const GatheredRows sample = data.gather(rows);
  std::vector<std::vector<double>> edges(data.columns());
  std::vector<std::vector<std::uint16_t>> tables(data.columns());
  data.context().for_ranges(data.columns(), 100 * std::ssize(rows), [&](Index first, Index last) {
    for (Index column = first; column < last; ++column) {
      std::vector<double> values;
      for (Index row = 0; row < std::ssize(rows); ++row) {
        const double value = sample.rows[row][column];
        if (!is_missing(value) && sample.weights[row] > 0) values.push_back(value);
      }
      if (categories[column] == 0) {
        edges[column] = edges_among(std::move(values), bins);
        continue;
      }
      tables[column] = bins_of_categories(values, categories[column], bins);
      edges[column].resize(std::min<Index>(categories[column], bins) - 1);
      std::iota(edges[column].begin(), edges[column].end(), 0.5);
    }
  });
  BinEdges chosen = BinEdges::of(edges);
  chosen.category_starts = {0};
  for (const std::vector<std::uint16_t>& table : tables) {
    chosen.category_bins.insert(chosen.category_bins.end(), table.begin(), table.end());
    chosen.category_starts.push_back(std::ssize(chosen.category_bins));
  }
  return chosen;
}

}  // namespace orefold
