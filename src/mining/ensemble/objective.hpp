#pragma once

// The objective says what each row adds to the loss, and to its derivatives. Both devices use this arithmetic.

#include <vector>

#include "core/random.hpp"
#include "data/block.hpp"

namespace orefold::ensemble {

/// The losses as they are computed. The absolute error is twice the pinball loss of the median.
enum class LossKind : std::uint8_t { squared, pinball, poisson, gamma, binomial, multinomial };

/// Calls `visit` with the kind as a constant, so that a loop over rows has no switch in it.
template <class Visitor>
void visit_loss(LossKind kind, const Visitor& visit) {
  const auto visit_if = [&]<LossKind... kinds>(std::integral_constant<LossKind, kinds>... constants) {
    ((kind == kinds ? visit(constants) : void()), ...);
  };
  using enum LossKind;
  visit_if(std::integral_constant<LossKind, squared>{}, std::integral_constant<LossKind, pinball>{},
           std::integral_constant<LossKind, poisson>{}, std::integral_constant<LossKind, gamma>{},
           std::integral_constant<LossKind, binomial>{}, std::integral_constant<LossKind, multinomial>{});
}

/// Returns e^power, with the power held to a range in which the result's square is finite.
OREFOLD_SHARED double bounded_exp(double power) {
  constexpr double most = 300;
  return portable_exp(power < -most ? -most : power > most ? most : power, -2 * most);
}

OREFOLD_SHARED double sigmoid(double margin) {
  return 1 / (1 + bounded_exp(-margin));
}

/// Writes the logarithm of the sum of a row's exponentiated margins, which normalises them to log-probabilities. It
/// does so for `lanes` rows that lie side by side.
template <Index lanes>
OREFOLD_SHARED void log_sum_exp(const double* margins, Index stride, Index count, double* out) {
  double tops[lanes];
  double sums[lanes] = {};
  for (Index lane = 0; lane < lanes; ++lane) tops[lane] = margins[lane];
  for (const double* next = margins; next < margins + count * stride; next += stride) {
    for (Index lane = 0; lane < lanes; ++lane) tops[lane] = next[lane] > tops[lane] ? next[lane] : tops[lane];
  }
  for (const double* next = margins; next < margins + count * stride; next += stride) {
    for (Index lane = 0; lane < lanes; ++lane) sums[lane] += bounded_exp(next[lane] - tops[lane]);
  }
  for (Index lane = 0; lane < lanes; ++lane) out[lane] = tops[lane] + portable_log(sums[lane]);
}

/// Holds what one row contributes to one output.
struct Term {
  double margin;  ///< For the multinomial loss, it is the class's log-probability.
  double target;  ///< For a classifier, it is 1 if the row has the output's class.
  double weight;
  double quantile;
};

struct Derivatives {
  double gradient;
  double hessian;
};

OREFOLD_SHARED Derivatives derivatives_of(LossKind kind, const Term& term) {
  const auto [margin, target, weight, quantile] = term;
  if (kind == LossKind::squared) return {weight * (margin - target), weight};
  if (kind == LossKind::pinball)
    return {weight * (target > margin ? -quantile : target < margin ? 1 - quantile : 0), weight};
  if (kind == LossKind::gamma) {
    const double ratio = target * bounded_exp(-margin);
    return {weight * (1 - ratio), weight * ratio};
  }
  const double mean = kind == LossKind::binomial ? sigmoid(margin) : bounded_exp(margin);
  const double variance = kind == LossKind::poisson ? mean : mean * (1 - mean);
  return {weight * (mean - target), weight * (variance > 0 ? variance : 0)};
}

/// Returns the term's weighted loss. For the Poisson and gamma losses, that is half the deviance.
OREFOLD_SHARED double loss_of(LossKind kind, const Term& term) {
  const auto [margin, target, weight, quantile] = term;
  const double residual = target - margin;
  double loss = -target * margin;
  if (kind == LossKind::squared) loss = residual * residual / 2;
  if (kind == LossKind::pinball) loss = residual * (residual > 0 ? quantile : quantile - 1);
  if (kind == LossKind::binomial) loss += (margin > 0 ? margin : 0) + portable_log(1 + bounded_exp(-fabs(margin)));
  if (kind == LossKind::poisson || kind == LossKind::gamma) {
    constexpr double least_normal = 0x1p-1022;
    const double log_ratio = portable_log(target > least_normal ? target : least_normal) - margin;
    loss = kind == LossKind::gamma ? target * bounded_exp(-margin) - log_ratio - 1
                                   : target * log_ratio - target + bounded_exp(margin);
  }
  return loss > 0 ? weight * loss : 0;
}

/// Applies an Objective on either device.
struct ObjectiveView {
  LossKind kind;
  Index outputs;
  const double* quantiles;
  const double* class_weights;
  RandomStream validation_draws;
  double validation_fraction;

  OREFOLD_SHARED bool is_held_out(Index row) const { return validation_draws.uniform(row) < validation_fraction; }

  OREFOLD_SHARED double weight(const Block& block, Index row) const {
    return block.weight(row) * (class_weights != nullptr ? class_weights[block.labels[row]] : 1);
  }

  /// Returns the row's target, or its label as a number.
  OREFOLD_SHARED static double response(const Block& block, Index row) {
    return block.labels != nullptr ? block.labels[row] : block.targets[row];
  }

  OREFOLD_SHARED double quantile(Index output) const { return quantiles != nullptr ? quantiles[output] : 0; }

  /// Returns the number of doubles that are kept for a row: its margins, and for many classes their `log_sum_exp`.
  OREFOLD_SHARED Index state_size() const { return outputs + (kind == LossKind::multinomial ? 1 : 0); }
};

/// Makes a term from a row's margin, its `log_sum_exp` and its `response`.
OREFOLD_SHARED Term term_of(LossKind kind, double output, double margin, double normaliser, double response,
                            double weight, double quantile) {
  if (kind != LossKind::multinomial) return {margin, response, weight, quantile};
  return {margin - normaliser, response == output ? 1.0 : 0.0, weight, quantile};
}

/// Holds the loss of a fit, and says which rows it holds out.
struct Objective {
  LossKind kind = LossKind::squared;
  Index outputs = 1;
  std::vector<double> quantiles{};
  std::vector<double> class_weights{};
  RandomStream validation_draws{};
  double validation_fraction = 0;

  ObjectiveView view(auto&& place) const {
    return {kind, outputs, place(quantiles), place(class_weights), validation_draws, validation_fraction};
  }

  static void fields(auto& self, auto&& visit) {
    visit("kind", self.kind);
    visit("outputs", self.outputs);
    visit("quantiles", self.quantiles);
    visit("class_weights", self.class_weights);
    visit("validation_draws", self.validation_draws);
    visit("validation_fraction", self.validation_fraction);
  }
};

}  // namespace orefold::ensemble
