#pragma once

#include <vector>

#include "metrics/losses.hpp"
#include "metrics/predictions.hpp"
#include "reduce/sum_group.hpp"
#include "reduce/tallies.hpp"

namespace orefold::metrics {

/// The quantities that can be summed over rows. The last three have a value for each target.
enum class Term : std::uint8_t { correct, log_loss, squared_error, absolute_error, target };

/// The arithmetic of a TermsPass, on either device.
struct TermsView {
  const double* baseline;
  double epsilon;

  /// Returns a row's term for one output, before it is weighted.
  template <class T>
  OREFOLD_SHARED double value(Term term, const Block& block, Index row, Index output) const {
    const T* predictions = predictions_of<T>(block, row);
    if (term == Term::log_loss) return log_loss(probability_of(block.labels[row], predictions, block.columns), epsilon);
    const double prediction = baseline != nullptr ? baseline[output] : predictions[output];
    if (term == Term::correct) return prediction == block.labels[row] ? 1 : 0;
    const double target = block.targets[row * block.columns + output];
    if (term == Term::target) return target;
    return term == Term::squared_error ? squared_error(target, prediction) : absolute_error(target, prediction);
  }
};

/// Returns whether a term's product with the weight is added without rounding. That makes the mean of equal targets
/// equal to them. A loss has been rounded already.
OREFOLD_SHARED bool is_weighted_exactly(Term term) {
  return term == Term::target;
}

/// Checks the rows, and sums the weighted terms of those that have a prediction.
///
/// Its sums have a key for each term, and a last one for the weights if there are any. So that neighbouring rows can be
/// added at once, a key has several lanes for each output: lane i belongs to output i % outputs. It also counts the
/// scored rows, and finds the first row with each Fault.
struct TermsPass {
  static constexpr auto name = "metrics.terms";

  Prediction kind = Prediction::number;
  Structs<Term> terms{};
  Index outputs = 1;               ///< This is the number of targets, or 1 for labels.
  std::vector<double> baseline{};  ///< If it is not empty, it replaces each row's prediction of a code or of targets.
  double epsilon = 0;              ///< This is for the log loss.

  Index rows_abreast() const { return divide_up(32, outputs); }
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
  }
};

std::unique_ptr<Step> cpu_step(const TermsPass& pass, Shard& shard);
std::unique_ptr<Step> cuda_step(const TermsPass& pass, Shard& shard);

}  // namespace orefold::metrics
