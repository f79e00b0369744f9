#include <algorithm>

#include "mining/tree/cpu_rows.hpp"

namespace orefold::tree {
namespace {

void add_to_pile(const ReadingView& reading, const Block& block, RowNumbers rows, Pile& filled) {
  const Index first = filled.claim(std::ssize(rows));
  const PileView pile = filled.view();
  std::ranges::transform(rows, pile.labels() + first, [&](Index row) { return block.labels[row]; });
  if (pile.weights() != nullptr) {
    std::ranges::transform(rows, pile.weights() + first, [&](Index row) { return reading.weight(block, row); });
  }
  block.visit([&]<class T>(const T* /*values*/) {
    for (Index column = 0; column < block.columns; ++column) {
      read_column(reading, block, column, rows, pile.values<T>(column) + first);
    }
  });
}

}  // namespace

std::unique_ptr<Step> cpu_step(const PilePass& pass, Shard& /*shard*/) {
  return step_from([&pass](const Block& block, Reduction& reduction) {
    std::vector<std::int32_t> piles = leaves_of(pass.routes.view(on_host), block);
    for (std::int32_t& pile : piles) pile = pass.piles[pile];
    const ReadingView reading = pass.reading.view(on_host);
    for_each_target(reading, block, piles, [&](Index pile, RowNumbers rows) {
      add_to_pile(reading, block, rows, reduction.get<Piles>()[pile]);
    });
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
