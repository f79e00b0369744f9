#include "engine/statistics/binning.hpp"

#include <algorithm>
#include <numeric>

#include "core/random.hpp"

namespace orefold {
namespace {

/// A sample has about this many values at most. Zeros do not count where they are most of the values.
constexpr Index most_sampled_values = Index{1} << 21;

constexpr std::string_view of_bin_sample = "the sample that sets the bins";

/// Picks one row from each of some equal stretches.
std::vector<Index> rows_to_sample(const Dataset& data, Index wanted) {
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

/// Holds a column's values in the sampled rows that have weight. It may count zeros in place of listing them.
struct SampledColumn {
  std::vector<double> values;
  Index zeros = 0;
};

/// Holds a sample of the rows. It is larger if they are mostly zeros, and is the same for their dense and sparse forms.
class BinSample {
 public:
  BinSample(Dataset& data, Index bins) : data_(data) {
    const Index most = std::max<Index>(128 * bins, 1 << 14);
    const std::vector<Index> rows =
        rows_to_sample(data, std::clamp(most_sampled_values / data.width(), 2 * bins, most));
    const Index count = std::ssize(rows);
    gather(rows);
    const Index entries = std::ranges::count_if(data.is_sparse() ? gathered_.sparse.values : gathered_.rows.values,
                                                [](double value) { return value != 0; });
    const Index wanted = std::min({count * most_sampled_values / (4 * entries + 1), most, data.rows()});
    if (wanted <= count) {
      if (data.is_sparse()) list_gathered();
      return;
    }
    const std::vector<Index> more = rows_to_sample(data, wanted);
    for (Index first = 0; first < wanted; first += count) {
      gather(std::span(more).subspan(first, std::min(count, wanted - first)));
      list_gathered();
    }
  }

  Index size() const { return std::ssize(gathered_.weights); }

  SampledColumn column(Index number) const {
    SampledColumn found;
    if (!lists_.empty()) found = {lists_[number], listed_rows_ - std::ssize(lists_[number])};
    for (Index row = 0; lists_.empty() && row < size(); ++row) {
      if (gathered_.weights[row] > 0) found.values.push_back(gathered_.rows[row][number]);
    }
    std::erase_if(found.values, is_missing<double>);
    return found;
  }

 private:
  void gather(std::span<const Index> rows) {
    gathered_ = {};
    room_ = {};
    room_ = data_.context().budget(host).reserve(std::ssize(rows) * data_.columns() * 8, of_bin_sample);
    gathered_ = data_.gather(rows);
  }

  void list_gathered() {
    lists_.resize(data_.width());
    Index entries = 0;
    const auto list = [&](Index column, double value) {
      if (value == 0) return;
      lists_[column].push_back(value);
      ++entries;
    };
    for (Index row = 0; row < size(); ++row) {
      if (!(gathered_.weights[row] > 0)) continue;
      ++listed_rows_;
      const SparseRow own = data_.is_sparse() ? gathered_.sparse[row] : SparseRow{};
      for (Index at = 0; at < own.size; ++at) list(own.columns[at], own.values[at]);
      for (Index column = 0; column < data_.columns(); ++column) list(column, gathered_.rows[row][column]);
    }
    held_.push_back(data_.context().budget(host).reserve(entries * 8, of_bin_sample));
  }

  Dataset& data_;
  Reservation room_;
  GatheredRows gathered_;
  std::vector<Reservation> held_;
  std::vector<std::vector<double>> lists_;  // If there are any, they have each column's values other than zero.
  Index listed_rows_ = 0;
};

/// Returns a column's bin edges. Each value gets its own bin if they are few enough. Otherwise each bin takes its share
/// of the rows that are left.
std::vector<double> edges_among(SampledColumn column, Index bins) {
  auto& [values, zeros] = column;
  const Index count = std::ssize(values) + zeros;
  if (zeros > 0) values.push_back(0);  // This one stands for them all.
  std::ranges::sort(values);
  Index gaps = 0;
  for (Index at = 1; at < std::ssize(values); ++at) gaps += values[at - 1] < values[at] ? 1 : 0;
  std::vector<double> edges;
  for (Index at = 1, start = 0; at < std::ssize(values); ++at) {
    if (values[at - 1] == values[at]) continue;
    const Index below = at + (values[at] > 0 && zeros > 0 ? zeros - 1 : 0);
    const Index bins_left = bins - std::ssize(edges);
    if (gaps-- >= bins_left && (below - start) * bins_left < count - start) continue;
    edges.push_back(threshold_between(values[at - 1], values[at]));
    start = below;
  }
  return edges;
}

/// Returns each category's bin. Of categories that are equally common, the lower code goes first.
std::vector<std::uint16_t> bins_of_categories(const SampledColumn& codes, Index categories, Index bins) {
  std::vector<std::int32_t> order(categories);
  std::iota(order.begin(), order.end(), 0);
  if (categories > bins) {
    std::vector<Index> counts(categories);
    counts[0] = codes.zeros;
    for (const double code : codes.values) {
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
  const BinSample sample(data, bins);
  std::vector<std::vector<double>> edges(data.width());
  std::vector<std::vector<std::uint16_t>> tables(data.width());
  data.context().for_ranges(data.width(), 100 * sample.size(), [&](Index first, Index last) {
    for (Index column = first; column < last; ++column) {
      SampledColumn values = sample.column(column);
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
