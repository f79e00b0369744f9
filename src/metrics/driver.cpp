#include "metrics/driver.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include "core/message.hpp"
#include "metrics/auc.hpp"
#include "metrics/confusion.hpp"
#include "metrics/terms.hpp"
#include "orefold/error.hpp"

namespace orefold::metrics {
namespace {

/// Returns the range of the weights, or throws the error that names the first bad one.
BitRange validate_weights(Dataset& data) {
  return validate_input(data, {.missing = true}, true).weights;
}

[[noreturn]] void reject_prediction(Dataset& data, Prediction kind, Index row) {
  const GatheredRows found = data.gather(std::array{row});
  const double value =
      *std::ranges::find_if_not(found.rows.values, [&](double one) { return allowed_values(kind).has(one); });
  const std::string rule = kind == Prediction::probability
                               ? "Probabilities must lie between 0 and 1."
                               : message("Predictions cannot be NaN or infinity, or exceed ", max_value, ".");
  throw InputError(message("A prediction is ", is_missing(value) ? "NaN" : message(value), " at row ", row,
                           " (counting from 0). ", rule));
}

/// The result of a TermsPass over rows that have proved valid.
class TermSums {
 public:
  TermSums(Dataset& data, TermsPass pass) : pass_(sized_for(data, std::move(pass))), reduction_(data.fold(pass_)) {
    if (const auto row = first_with(bad_target)) {
      throw InputError(message("A target is NaN or infinity, or exceeds ", max_value, ", at row ", *row,
                               " (counting from 0). Leave that row out."));
    }
    if (const auto row = first_with(bad_prediction)) reject_prediction(data, pass_.kind, *row);
    if (first_with(bad_weight)) validate_weights(data);
    rows_ = TermsPass::scored_rows(reduction_).state(0);
    dropped_rows_ = data.rows() - rows_;
    weight_ = data.is_weighted() ? sums()[pass_.weights_key()].rounded_total(0, pass_.lanes(), 1)
                                 : Rounded{static_cast<double>(rows_)};
  }

  const Rounded& weight() const { return weight_; }

  /// Returns the sum of the pass's term at this position.
  Rounded total(Index term, Index output) const {
    return sums()[term].rounded_total(output, pass_.lanes(), pass_.outputs);
  }

  /// Returns a score without values.
  Score coverage() const { return {{}, {}, rows_, dropped_rows_, weight_.value, first_with(not_normalised)}; }

  /// Returns the means of the first term.
  Score means() const {
    Score score = coverage();
    for (Index output = 0; output < pass_.outputs && score.weight > 0; ++output) {
      const Rounded sum = total(0, output);
      score.values.push_back(divide(sum, weight_));
      score.totals.push_back(sum.value);
    }
    return score;
  }

 private:
  static TermsPass sized_for(const Dataset& data, TermsPass pass) {
    pass.is_long = data.rows() > 4096;
    return pass;
  }

  const ExactSums& sums() const { return TermsPass::sums(reduction_).totals(); }

  std::optional<Index> first_with(Fault fault) const {
    const Index row = TermsPass::faults(reduction_).results()[fault];
    return row == Min<Index>::top ? std::nullopt : std::optional(row);
  }

  TermsPass pass_;
  Reduction reduction_;
  Index rows_ = 0;
  Index dropped_rows_ = 0;
  Rounded weight_;
};

Score check_rows(Dataset& data, Prediction kind) {
  return TermSums(data, {kind}).coverage();
}

}  // namespace

Score accuracy(Dataset& data, std::optional<Label> baseline) {
  TermsPass pass{Prediction::code, {{Term::correct}}};
  if (baseline) pass.baseline = {static_cast<double>(*baseline)};
  return TermSums(data, pass).means();
}

Score confusion_matrix(Dataset& data, Index classes) {
  Score score = check_rows(data, Prediction::code);
  if (score.weight == 0) return score;
  Budget& budget = data.context().budget(host);
  budget.require(static_cast<double>(classes) * static_cast<double>(classes) * 2 * sizeof(double),
                 "a confusion matrix");
  const Reservation result = budget.reserve(classes * classes * Index{sizeof(double)}, "a confusion matrix");
  const bool is_weighted = data.is_weighted();
  const Reduction cells =
      data.fold(ConfusionPass{classes, classes, is_weighted, is_weighted ? validate_weights(data) : BitRange{}});
  score.values.resize(classes * classes);
  if (is_weighted) {
    const ExactSums& sums = cells.get<SumGroup>().totals();
    for (Index cell = 0; double& value : score.values) {
      value = sums[cell / classes].rounded(cell % classes).value;
      ++cell;
    }
  } else {
    const Tallies& counts = cells.get<Tallies>();
    for (Index cell = 0; double& value : score.values) value = static_cast<double>(counts.state(cell++));
  }
  return score;
}

std::vector<Index> class_counts(Dataset& data, Index classes) {
  const Reduction cells = data.fold(ConfusionPass{1, classes});
  const Tallies& found = cells.get<Tallies>();
  std::vector<Index> counts(classes);
  for (Index code = 0; Index& count : counts) count = found.state(code++);
  return counts;
}

Score mean_log_loss(Dataset& data) {
  const double epsilon = data.precision() == Scalar::float32 ? std::numeric_limits<float>::epsilon()
                                                             : std::numeric_limits<double>::epsilon();
  return TermSums(data, {.kind = Prediction::probability, .terms{{Term::log_loss}}, .epsilon = epsilon}).means();
}

Score roc_auc(Dataset& data, std::span<const Label> classes) {
  Score score = check_rows(data, Prediction::number);
  if (score.weight == 0) return score;
  for (const Label positive : classes) {
    const Index column = data.columns() == 1 ? 0 : positive;
    if (column < 0 || column >= data.columns()) throw InputError(message("Class ", positive, " has no scores."));
    const ClassAuc found = class_auc(data, column, positive, score.weight);
    score.values.push_back(found.area);
    score.totals.push_back(found.positive_weight);
  }
  return score;
}

Score mean_squared_error(Dataset& data) {
  return TermSums(data, {Prediction::number, {{Term::squared_error}}, data.columns()}).means();
}

Score mean_absolute_error(Dataset& data) {
  return TermSums(data, {Prediction::number, {{Term::absolute_error}}, data.columns()}).means();
}

Score r2(Dataset& data) {
  const Index targets = data.columns();
  const TermSums sums(data, {Prediction::number, {{Term::target, Term::squared_error}}, targets});
  const Score means = sums.means();
  Score score = sums.coverage();
  if (score.weight == 0) return score;
  const TermSums about_means(
      data, {.terms{{Term::squared_error}}, .outputs = targets, .baseline = means.values, .sums_weights = false});
  const Rounded& weight = sums.weight();
  for (Index target = 0; target < targets; ++target) {
    // The mean has been rounded by `offset`, which matters if the targets differ only in their last bits.
    const double mean = means.values[target];
    const Rounded sum = sums.total(0, target);
    const double offset =
        (fma(-mean, weight.value, sum.value) + sum.remainder - mean * weight.remainder) / weight.value;
    const double squares = std::max(about_means.total(0, target).value - offset * offset * weight.value, 0.0);
    const double error = sums.total(1, target).value;
    score.values.push_back(squares > 0 ? 1 - error / squares : error == 0 ? 1 : 0);
    score.totals.push_back(squares);
  }
  return score;
}

}  // namespace orefold::metrics
