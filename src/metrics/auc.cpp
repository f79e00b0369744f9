#include "metrics/auc.hpp"

#include <algorithm>
#include <bit>
#include <limits>

#include "metrics/ranking.hpp"
#include "reduce/exact_sum.hpp"

namespace orefold::metrics {
namespace {

/// A sum that keeps its rounding errors (Knuth's two-sum). Its bits depend on the order of the terms.
struct CompensatedSum : Rounded {
  void add(double term) {
    const double sum = value + term;
    const double taken = sum - value;
    remainder += (value - (sum - taken)) + (term - taken);
    value = sum;
  }
};

/// Weighs the pairs of a positive and a negative row. It takes the distinct scores in ascending order, each with its
/// exact weights rounded once, so its bits do not depend on how they were found.
class PairCounter {
 public:
  /// Weights are scaled by a power of two, so that the products of tiny ones do not vanish.
  explicit PairCounter(double total_weight) : scale_(std::ldexp(1, -std::max(std::ilogb(total_weight), -1000))) {}

  void add_score(double negative_weight, double positive_weight) {
    const double negative = negative_weight * scale_;
    const double positive = positive_weight * scale_;
    concordant_.add(positive * (negatives_.value + (negatives_.remainder + negative / 2)));
    discordant_.add(negative * (positives_.value + (positives_.remainder + positive / 2)));
    negatives_.add(negative);
    positives_.add(positive);
  }

  ClassAuc result() const {
    CompensatedSum pairs = concordant_;
    pairs.add(discordant_.value);
    pairs.remainder += discordant_.remainder;
    return {pairs.value > 0 ? divide(concordant_, pairs) : std::numeric_limits<double>::quiet_NaN(),
            (positives_.value + positives_.remainder) / scale_};
  }

 private:
  double scale_;
  CompensatedSum negatives_;
  CompensatedSum positives_;
  CompensatedSum concordant_;  // A tied pair adds half to this, and half to the next.
  CompensatedSum discordant_;
};

/// One bin of a ScoreHistogramPass.
struct ScoreBin {
  Index negatives;
  Index positives;
  Index low;
  Index high;

  Index rows() const { return negatives + positives; }
};

/// Gives a PairCounter all the scores of a column. A range of them that fits in memory is gathered and sorted, and any
/// other is first divided by a histogram.
class ScoreSweep {
 public:
  ScoreSweep(Dataset& data, Index column, Label positive_class, double total_weight)
      : data_(data), column_(column), positive_class_(positive_class), pairs_(total_weight) {
    // The rows and the sort's spare array take up to half of the memory. An ExactSum bounds the length of a tie.
    capacity_ = std::clamp<Index>(data.reduction_memory() / 4 / Index{sizeof(RankedRow)}, 256, Index{1} << 30);
    bin_bits_ = std::clamp(static_cast<int>(std::bit_width(static_cast<keyed::Word>(capacity_))) - 6, 4, 15);
  }

  ClassAuc run() {
    const Index highest = key_of(max_value);
    if (data_.rows() <= capacity_) {
      sweep_sorted(-highest, highest, data_.rows());
    } else {
      sweep_divided(-highest, highest);
    }
    return pairs_.result();
  }

 private:
  ScoreRange range(Index low, Index high) const { return {column_, positive_class_, low, high}; }

  void sweep_sorted(Index low, Index high, Index most_rows) {
    const Reduction gathered = data_.fold(RankedRowsPass{range(low, high), most_rows});
    const std::span<const RankedRow> rows = gathered.get<RankedRows>().sorted(data_.context());
    constexpr std::size_t rows_between_polls = 1 << 20;
    PairCounter pairs = pairs_;  // A local copy can stay in registers.
    for (std::size_t first = 0, last = 0; first < rows.size(); first = last) {
      double negative = 0;
      double positive = 0;
      for (; last < rows.size() && rows[last].key == rows[first].key; ++last) {
        negative += rows[last].negative_weight();
        positive += rows[last].positive_weight();
      }
      // Counts are exact, and a sum of two weights has been rounded only once.
      if (last - first > 2 && data_.is_weighted()) {
        std::tie(negative, positive) = exact_weights(rows.subspan(first, last - first));
      }
      pairs.add_score(negative, positive);
      if (first / rows_between_polls != last / rows_between_polls) data_.context().poll();
    }
    pairs_ = pairs;
  }

  static std::pair<double, double> exact_weights(std::span<const RankedRow> rows) {
    ExactSum negative;
    ExactSum positive;
    for (const RankedRow& row : rows) {
      negative.add(row.negative_weight());
      positive.add(row.positive_weight());
    }
    return {negative.rounded().value, positive.rounded().value};
  }

  void sweep_divided(Index low, Index high) {
    ScoreBin waiting{};  // This joins the neighbouring bins that the next sort will take.
    const auto sweep_waiting = [&] {
      if (waiting.rows() > 0) sweep_sorted(waiting.low, waiting.high, waiting.rows());
      waiting = {};
    };
    for (const ScoreBin& bin : histogram(low, high)) {
      if (waiting.rows() + bin.rows() > capacity_) sweep_waiting();
      if (waiting.rows() == 0 && bin.low == bin.high && !data_.is_weighted()) {
        pairs_.add_score(static_cast<double>(bin.negatives), static_cast<double>(bin.positives));
      } else if (bin.rows() <= capacity_) {
        waiting = {waiting.negatives + bin.negatives, waiting.positives + bin.positives,
                   waiting.rows() > 0 ? waiting.low : bin.low, bin.high};
      } else if (bin.low == bin.high) {
        sweep_weighted_tie(bin.low);
      } else {
        sweep_divided(bin.low, bin.high);
      }
    }
    sweep_waiting();
  }

  void sweep_weighted_tie(Index key) {
    const Reduction found = data_.fold(ScoreHistogramPass{range(key, key)});
    const ExactVector& weights = ScoreHistogramPass::weights(found).totals()[0];
    pairs_.add_score(weights.rounded(0).value, weights.rounded(1).value);
  }

  /// Returns the bins that have rows, in ascending order.
  std::vector<ScoreBin> histogram(Index low, Index high) {
    const ScoreRange whole = range(low, high);
    const auto key_bits = static_cast<int>(std::bit_width(whole.offset_of(high)));
    const ScoreHistogramPass pass{whole, std::max(key_bits - bin_bits_, 0)};
    const Reduction found = data_.fold(pass);
    const Tallies& counts = ScoreHistogramPass::counts(found);
    const auto extremes = ScoreHistogramPass::extremes(found).results();
    std::vector<ScoreBin> bins;
    for (Index first = 0; first < 2 * pass.bins(); first += 2) {
      if (counts.state(first) + counts.state(first + 1) == 0) continue;
      bins.push_back({counts.state(first), counts.state(first + 1), extremes[first], -extremes[first + 1]});
    }
    return bins;
  }

  Dataset& data_;
  Index column_;
  Label positive_class_;
  PairCounter pairs_;
  Index capacity_;
  int bin_bits_;
};

}  // namespace

ClassAuc class_auc(Dataset& data, Index column, Label positive_class, double total_weight) {
  return ScoreSweep(data, column, positive_class, total_weight).run();
}

}  // namespace orefold::metrics
