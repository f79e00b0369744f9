#pragma once

#include <vector>

#include "kernels/losses.hpp"
#include "metrics/predictions.hpp"
#include "reduce/sum_group.hpp"
#include "reduce/tallies.hpp"

namespace orefold::metrics {

/// Checks the rows, and sums the weighted terms of those that have a prediction.
///
/// Its sums have a key for each term, and a last one for the weights if there are any. So that neighbouring rows can be
/// added at once, a key has several lanes for each output: lane i belongs to output i % outputs. It also counts the
/// scored rows, and finds the first row with each Fault.
struct TermsPass {
  static constexpr auto name = "metrics.terms";

  Prediction kind = Prediction::number;
  Structs<Term> terms{};
  Index outputs = 1;  ///< This and the next two are as in TermRows.
  std::vector<double> baseline{};
  double epsilon = 0;
  bool sums_weights = true;
  bool is_long = true;  ///< Only many rows repay the cost of making and totalling many lanes.

  /// Views a block's rows. `placed_baseline` is the baseline on the block's device.
  template <class T>
  TermRows<T> rows_of(const Block& block, const double* placed_baseline) const {
    return {predictions_of<T>(block, 0),
            block.columns,
            block.labels,
            block.targets,
            outputs,
            baseline.empty() ? nullptr : placed_baseline,
            epsilon};
  }

  Index rows_abreast() const { return divide_up(is_long ? 128 : 32, outputs); }
  Index lanes() const { return rows_abreast() * outputs; }
  Index weights_key() const { return std::ssize(terms.items); }

  Reduction reduction(Index /*columns*/) const {
    // The sum after the lanes is unused. SumGroup counts its additions there.
    return Reduction::of(SumGroup(weights_key() + 1, lanes() + 1, "the sums of a metric"), Tallies(1, "scored rows"),
                         Minima(fault_count, "bad rows"));
  }
  static SumGroup& sums(const Reduction& reduction) { return reduction.get<SumGroup>(0); }
  static Tallies& scored_rows(const Reduction& reduction) { return reduction.get<Tallies>(1); }
  static Minima& faults(const Reduction& reduction) { return reduction.get<Minima>(2); }

  static Index work_per_value() { return 8; }

  static void fields(auto& self, auto&& visit) {
    visit("kind", self.kind);
    visit("terms", self.terms);
    visit("outputs", self.outputs);
    visit("baseline", self.baseline);
    visit("epsilon", self.epsilon);
    visit("sums_weights", self.sums_weights);
    visit("is_long", self.is_long);
  }
};

std::unique_ptr<Step> cpu_step(const TermsPass& pass, Shard& shard);
std::unique_ptr<Step> cuda_step(const TermsPass& pass, Shard& shard);

}  // namespace orefold::metrics
