#pragma once

// These passes bring the scores of one class to the driver in ascending ranges, each of which fits in memory.

#include "core/ordered_key.hpp"
#include "metrics/predictions.hpp"
#include "metrics/ranked_rows.hpp"
#include "reduce/sum_group.hpp"
#include "reduce/tallies.hpp"

namespace orefold::metrics {

/// Selects the rows whose score in one column has an ordered key from `low` to `high`.
struct ScoreRange {
  Index column = 0;
  Index positive_class = 0;
  Index low = 0;
  Index high = 0;

  /// Returns the distance of a key from `low`. That of a key outside the range exceeds that of `high`.
  OREFOLD_SHARED keyed::Word offset_of(Index key) const {
    return static_cast<keyed::Word>(key) - static_cast<keyed::Word>(low);
  }

  /// Calls `use(key, weight, is_positive)` if the row is selected, and has a weight and a prediction.
  template <class T, class Use>
  OREFOLD_SHARED void select(const Block& block, Index row, const Use& use) const {
    const Index key = key_of(predictions_of<T>(block, row)[column]);
    if (offset_of(key) > offset_of(high) || is_dropped<T>(Prediction::number, block, row)) return;
    if (const double weight = block.weight(row); weight != 0) use(key, weight, block.labels[row] == positive_class);
  }

  static void fields(auto& self, auto&& visit) {
    visit("column", self.column);
    visit("positive_class", self.positive_class);
    visit("low", self.low);
    visit("high", self.high);
  }
};

/// Builds a histogram of a range, whose bins span 2^shift keys. A bin counts its negative and its positive rows, and
/// has its lowest key and its highest key negated. If the rows are weighted, the pass also sums the negative and the
/// positive weights of the whole range.
struct ScoreHistogramPass {
  static constexpr auto name = "metrics.score_histogram";

  ScoreRange range;
  int shift = 0;

  OREFOLD_SHARED Index bin_of(Index key) const { return static_cast<Index>(range.offset_of(key) >> shift); }
  Index bins() const { return bin_of(range.high) + 1; }

  Reduction reduction(Index /*columns*/) const {
    return Reduction::of(Tallies(2 * bins(), "the counts of scores"), Minima(2 * bins(), "the extremes of scores"),
                         SumGroup(1, 2, "the weights of scores"));
  }
  static Tallies& counts(const Reduction& reduction) { return reduction.get<Tallies>(0); }
  static Minima& extremes(const Reduction& reduction) { return reduction.get<Minima>(1); }
  static SumGroup& weights(const Reduction& reduction) { return reduction.get<SumGroup>(2); }

  static Index work_per_value() { return 8; }

  static void fields(auto& self, auto&& visit) {
    visit("range", self.range);
    visit("shift", self.shift);
  }
};

/// Gathers the rows of a range, of which there are at most `capacity`.
struct RankedRowsPass {
  static constexpr auto name = "metrics.ranked_rows";

  ScoreRange range;
  Index capacity = 0;

  Reduction reduction(Index /*columns*/) const { return Reduction::of(RankedRows(capacity)); }
  static Index work_per_value() { return 4; }

  static void fields(auto& self, auto&& visit) {
    visit("range", self.range);
    visit("capacity", self.capacity);
  }
};

std::unique_ptr<Step> cpu_step(const ScoreHistogramPass& pass, Shard& shard);
std::unique_ptr<Step> cpu_step(const RankedRowsPass& pass, Shard& shard);

std::unique_ptr<Step> cuda_step(const ScoreHistogramPass& pass, Shard& shard);
std::unique_ptr<Step> cuda_step(const RankedRowsPass& pass, Shard& shard);

}  // namespace orefold::metrics
