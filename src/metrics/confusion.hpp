#pragma once

#include "metrics/predictions.hpp"
#include "reduce/sum_group.hpp"
#include "reduce/tallies.hpp"

namespace orefold::metrics {

/// Totals the rows by true and predicted class, in [true class][predicted class]. It counts them, or with `is_weighted`
/// sums their weights. It leaves out a row whose classes lie outside the matrix. Rows without labels are of class 0.
struct ConfusionPass {
  static constexpr auto name = "metrics.confusion";

  Index true_classes = 0;
  Index classes = 0;
  bool is_weighted = false;
  BitRange weights{};

  /// Calls `add(true class, predicted class)` if the row counts.
  template <class T, class Add>
  OREFOLD_SHARED void count(const Block& block, Index row, const Add& add) const {
    const Index truth = block.labels != nullptr ? block.labels[row] : 0;
    const double code = *predictions_of<T>(block, row);
    if (is_dropped<T>(Prediction::code, block, row) || truth >= true_classes) return;
    if (code < static_cast<double>(classes)) add(truth, static_cast<Index>(code));
  }

  Reduction reduction(Index /*columns*/) const {
    if (is_weighted) return Reduction::of(SumGroup(true_classes, classes, "a confusion matrix"));
    return Reduction::of(Tallies(true_classes * classes, "a confusion matrix"));
  }
  static Index work_per_value() { return 8; }

  static void fields(auto& self, auto&& visit) {
    visit("true_classes", self.true_classes);
    visit("classes", self.classes);
    visit("is_weighted", self.is_weighted);
    visit("weights", self.weights);
  }
};

std::unique_ptr<Step> cpu_step(const ConfusionPass& pass, Shard& shard);
std::unique_ptr<Step> cuda_step(const ConfusionPass& pass, Shard& shard);

}  // namespace orefold::metrics
