#include <cstring>

#include "mining/tree/passes.hpp"

namespace orefold::tree {
namespace {

constexpr auto on_host = [](const auto& list) { return list.empty() ? nullptr : list.data(); };

/// Several rows descend side by side, so that none waits for its own loads alone.
std::vector<std::int32_t> leaves_of(const RoutesView& routes, const Block& block) {
  constexpr Index abreast = 16;
  std::vector<std::int32_t> leaves(block.rows);
  block.visit([&]<class T>(const T* values) {
    for (Index first = 0; first < block.rows; first += abreast) {
      const Index last = std::min(first + abreast, block.rows);
      for (bool has_moved = true; std::exchange(has_moved, false);) {
        for (Index row = first; row < last; ++row) {
          const Fork& fork = routes.forks[leaves[row]];
          if (fork.column < 0) continue;
          leaves[row] = routes.next(fork, values[row * block.columns + fork.column]);
          has_moved = true;
        }
      }
    }
  });
  return leaves;
}

struct CellUpdates {
  CellUpdates(const Reduction& reduction, std::size_t group, int worker)
      : weights(CountPass::weights(reduction, group).port(worker)),
        extremes(CountPass::extremes(reduction, group).port(worker)) {}

  detail::ThreadUpdates<CountBy> weights;
  detail::ThreadUpdates<Min<Index>> extremes;
};

void count_block(const CountPass& pass, const Block& block, const Reduction& reduction) {
  const CountView view = pass.view(on_host);
  const std::vector<std::int32_t> leaves = leaves_of(view.routes, block);
  const Index lanes = pass.lanes();
  const bool counts_rows = pass.reading.is_weighted();
  CellUpdates groups[] = {{reduction, 0, block.worker}, {reduction, 1, block.worker}};
  block.visit([&]<class T>(const T* values) {
    for (Index row = 0; row < block.rows; ++row) {
      const Weight weight = view.reading.weight(block, row);
      if (weight == 0) continue;
      view.count(values + row * block.columns, leaves[row], [&](const Ruler& ruler, Index cell, double value) {
        CellUpdates& group = groups[ruler.group];
        group.weights[cell * lanes + block.labels[row]].update(weight);
        if (counts_rows) group.weights[cell * lanes + lanes - 1].update(1);
        if (ruler.is_whole) return;
        group.extremes[2 * cell].update(key_of(value));
        group.extremes[2 * cell + 1].update(-key_of(value));
      });
    }
  });
  for (CellUpdates& group : groups) {
    group.weights.flush();
    group.extremes.flush();
  }
}

template <class T>
void replace_with_bins(const ReadingView& reading, Index column, std::span<T> values) {
  constexpr std::size_t abreast = 8;
  for (; values.size() >= abreast; values = values.subspan(abreast)) {
    std::array<double, abreast> raws;
    std::copy_n(values.begin(), abreast, raws.begin());
    const auto bins = reading.bins(raws, column);
    for (std::size_t at = 0; at < abreast; ++at) values[at] = is_missing(raws[at]) ? NAN : static_cast<T>(bins[at]);
  }
  for (T& value : values) value = static_cast<T>(reading.value(value, column));
}

void add_to_pile(const ReadingView& reading, const Block& block, std::span<const std::int32_t> rows, Pile& filled) {
  const Index first = filled.claim(std::ssize(rows));
  const PileView pile = filled.view();
  std::ranges::transform(rows, pile.labels() + first, [&](Index row) { return block.labels[row]; });
  if (pile.weights() != nullptr) {
    std::ranges::transform(rows, pile.weights() + first, [&](Index row) { return reading.weight(block, row); });
  }
  block.visit([&]<class T>(const T* values) {
    for (Index column = 0; column < block.columns; ++column) {
      const std::span<T> out(pile.values<T>(column) + first, rows.size());
      std::ranges::transform(rows, out.begin(), [&](Index row) { return values[row * block.columns + column]; });
      if (reading.has_bins(column)) replace_with_bins(reading, column, out);
      if (reading.categories[column] == 0) continue;
      for (T& value : out) value = static_cast<T>(reading.value(value, column));
    }
  });
}

void pile_up(const PilePass& pass, const Block& block, const std::int32_t* piles, Piles& group) {
  const ReadingView reading = pass.reading.view(on_host);
  std::vector<std::int32_t> rows;
  rows.reserve(block.rows);
  for (std::int32_t row = 0; row < block.rows; ++row) {
    if (piles[row] >= 0 && reading.weight(block, row) > 0) rows.push_back(row);
  }
  const auto pile_of = [&](Index row) { return piles[row]; };
  if (group.size() > 1) std::ranges::sort(rows, {}, pile_of);
  for (auto first = rows.begin(); first != rows.end();) {
    const auto last = std::ranges::upper_bound(first, rows.end(), piles[*first], {}, pile_of);
    add_to_pile(reading, block, {first, last}, group[piles[*first]]);
    first = last;
  }
}

}  // namespace

std::unique_ptr<Step> cpu_step(const CountPass& pass, Shard& /*shard*/) {
  return step_from([&pass](const Block& block, Reduction& reduction) { count_block(pass, block, reduction); });
}

std::unique_ptr<Step> cpu_step(const PilePass& pass, Shard& /*shard*/) {
  return step_from([&pass](const Block& block, Reduction& reduction) {
    std::vector<std::int32_t> piles = leaves_of(pass.routes.view(on_host), block);
    for (std::int32_t& pile : piles) pile = pass.piles[pile];
    pile_up(pass, block, piles.data(), reduction.get<Piles>());
  });
}

std::unique_ptr<Step> cpu_step(const LeafPass& pass, Shard& /*shard*/) {
  return step_from([&pass](const Block& block, Reduction& /*reduction*/) {
    auto* out = reinterpret_cast<std::int32_t*>(block.output);
    for (const Index leaf : leaves_of(pass.routes.view(on_host), block)) {
      for (Index word = 0; word < pass.words; ++word) *out++ = pass.answers[leaf * pass.words + word];
    }
  });
}

}  // namespace orefold::tree
