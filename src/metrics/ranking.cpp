#include "metrics/ranking.hpp"

#include <algorithm>
#include <array>

namespace orefold::metrics {
namespace {

template <class T>
void count_scores(const ScoreHistogramPass pass, const Block block, Reduction& reduction) {
  const auto for_selected = [&](const auto& use) {
    for (Index row = 0; row < block.rows; ++row) pass.range.select<T>(block, row, use);
  };
  ScoreHistogramPass::counts(reduction).update(block.worker, [&](auto& counts) {
    ScoreHistogramPass::extremes(reduction).update(block.worker, [&](auto& extremes) {
      for_selected([&](Index key, double /*weight*/, bool is_positive) {
        const Index first = 2 * pass.bin_of(key);
        counts[first + Index{is_positive}].update(1);
        extremes[first].update(key);
        extremes[first + 1].update(-key);
      });
    });
  });
  if (block.weights == nullptr) return;
  ScoreHistogramPass::weights(reduction).update(block.worker, [&](const auto& add) {
    for_selected([&](Index /*key*/, double weight, bool is_positive) { add(0, Index{is_positive}, weight, 1); });
  });
}

template <class T>
void gather_scores(const ScoreRange range, const Block block, RankedRows& gathered) {
  constexpr Index batch = 1024;
  std::array<RankedRow, batch> found;  // NOLINT(*-member-init): filled up to `count`.
  for (Index first = 0; first < block.rows; first += batch) {
    Index count = 0;
    for (Index row = first; row < std::min(first + batch, block.rows); ++row) {
      range.select<T>(block, row, [&](Index key, double weight, bool is_positive) {
        found[count++] = RankedRow::of(range.offset_of(key), weight, is_positive);
      });
    }
    std::copy_n(found.begin(), count, gathered.claim(count));
  }
}

}  // namespace

std::unique_ptr<Step> cpu_step(const ScoreHistogramPass& pass, Shard& /*shard*/) {
  return step_from([&](const Block& block, Reduction& reduction) {
    visit_real(block.type, [&]<class T>(T) { count_scores<T>(pass, block, reduction); });
  });
}

std::unique_ptr<Step> cpu_step(const RankedRowsPass& pass, Shard& /*shard*/) {
  return step_from([&](const Block& block, Reduction& reduction) {
    visit_real(block.type, [&]<class T>(T) { gather_scores<T>(pass.range, block, reduction.get<RankedRows>()); });
  });
}

}  // namespace orefold::metrics
