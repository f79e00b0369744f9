#include "mining/mlp/solvers.hpp"
#include "orefold/error.hpp"

namespace orefold::mlp {

LossAndGradient loss_and_gradient_at(Dataset& data, const RecordPass& records, double alpha,
                                     std::vector<double> parameters) {
  const GradientPass pass{records, {Numbers(std::move(parameters))}};
  const auto* point = static_cast<const double*>(address_of(pass.parameters));
  std::vector<double> sums = totals_of(data.fold(pass), pass.size()).sums;
  const std::vector<double> stats(sums.end() - stat_count, sums.end());
  const double weight = stats[weight_stat];
  if (weight == 0) throw InputError("Every training row is dropped, or has a weight of zero.");
  if (weight < 0) return {HUGE_VAL};
  alpha *= records.weight_scale;
  sums.resize(pass.parameters.size());
  for (std::size_t at = 0; const std::uint8_t is_weight : records.shape.weight_flags()) {
    sums[at] = (sums[at] + is_weight * alpha * point[at]) / weight;
    ++at;
  }
  return {(stats[loss_stat] + alpha / 2 * records.shape.squared_weights(pass.parameters)) / weight, std::move(sums)};
}

void train_lbfgs(Dataset& data, const RecordPass& records, const Options& options, Model& model) {
  const auto evaluate = [&](std::vector<double> point) {
    return loss_and_gradient_at(data, records, options.alpha, std::move(point));
  };
  const LbfgsProblem problem{.evaluate = evaluate,
                             .tolerance = options.tol,
                             .max_iterations = options.max_iter,
                             .max_evaluations = options.max_fun,
                             .least_fall = 2.2e-9,
                             .on_iteration = options.on_iteration};
  LbfgsResult result = minimise(data.context(), problem, model.parameters.doubles());
  if (!std::isfinite(result.loss)) {
    throw InputError(
        "Training diverged at once, as the loss overflows. Scale the columns with standardize=True, and "
        "any targets too.");
  }
  model.loss = result.loss;
  model.iterations = result.iterations;
  model.has_converged = result.has_converged;
  model.parameters = copy_as(records.shape.type, Numbers(std::move(result.point)));
  model.history.moments = {};
}

}  // namespace orefold::mlp
