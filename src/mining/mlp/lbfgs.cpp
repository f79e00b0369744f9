// This is L-BFGS (Liu and Nocedal, 1989). The line search asks only for the weak Wolfe conditions, which suit the kinks
// of a ReLU.

#include <algorithm>
#include <deque>
#include <numeric>

#include "mining/mlp/solvers.hpp"
#include "orefold/error.hpp"

namespace orefold::mlp {
namespace {

using Vector = std::vector<double>;

constexpr std::size_t most_pairs = 10;

double dot(const Vector& one, const Vector& other) {
  return std::inner_product(one.begin(), one.end(), other.begin(), 0.0);
}

Vector plus(Vector sum, double factor, const Vector& other) {
  for (std::size_t at = 0; at < sum.size(); ++at) sum[at] += factor * other[at];
  return sum;
}

/// Minimises the loss by L-BFGS, with one pass for each evaluation.
class Lbfgs {
 public:
  Lbfgs(Dataset& data, const RecordPass& records, const Options& options, Model& model)
      : data_(data),
        records_(records),
        options_(options),
        model_(model),
        point_(model.parameters.doubles()),
        current_(evaluate(point_)) {
    if (std::isfinite(current_.loss)) return;
    throw InputError(
        "Training diverged at once, as the loss overflows. Scale the columns with standardize=True, and "
        "any targets too.");
  }

  const Vector& point() const { return point_; }

  void minimise() {
    constexpr double least_fall = 2.2e-9;
    const auto is_flat = [&](double slope) { return std::abs(slope) <= options_.tol; };
    for (model_.loss = current_.loss; !std::ranges::all_of(current_.gradient, is_flat);) {
      if (model_.iterations == options_.max_iter || evaluations_ >= options_.max_fun) return;
      if (!line_search(direction())) {
        if (evaluations_ >= options_.max_fun) return;
        if (pairs_.empty()) break;  // Rounding hides whatever slope is left.
        pairs_.clear();
        continue;
      }
      const double fall = std::exchange(model_.loss, current_.loss) - current_.loss;
      data_.context().begin_stage("Training", 1);
      ++model_.iterations;
      if (options_.on_iteration) options_.on_iteration(model_.iterations, model_.loss);
      if (fall <= least_fall * std::max(current_.loss, 1.0)) break;
    }
    model_.has_converged = true;
  }

 private:
  /// One iteration's step, and the change of the gradient over it. `curvature` is their dot product.
  struct CorrectionPair {
    Vector step;
    Vector change;
    double curvature;
  };

  LossAndGradient evaluate(Vector parameters) {
    ++evaluations_;
    return loss_and_gradient_at(data_, records_, options_.alpha, std::move(parameters));
  }

  /// Returns the search direction, by the two-loop recursion.
  Vector direction() const {
    Vector search_direction = plus(Vector(current_.gradient.size()), -1, current_.gradient);
    Vector alphas(pairs_.size());
    for (std::size_t at = pairs_.size(); at-- > 0;) {
      alphas[at] = dot(pairs_[at].step, search_direction) / pairs_[at].curvature;
      search_direction = plus(std::move(search_direction), -alphas[at], pairs_[at].change);
    }
    const double scale = pairs_.empty() ? 1 / std::sqrt(dot(search_direction, search_direction))
                                        : pairs_.back().curvature / dot(pairs_.back().change, pairs_.back().change);
    for (double& item : search_direction) item *= scale;
    for (std::size_t at = 0; at < pairs_.size(); ++at) {
      const double beta = dot(pairs_[at].change, search_direction) / pairs_[at].curvature;
      search_direction = plus(std::move(search_direction), alphas[at] - beta, pairs_[at].step);
    }
    return search_direction;
  }

  /// Searches along the direction and moves there. Returns false if no step length lowers the loss enough.
  bool line_search(const Vector& search_direction) {
    constexpr int most_trials = 30;
    const double descent = dot(current_.gradient, search_direction);
    double too_short = 0;
    double too_long = HUGE_VAL;
    double length = 1;
    LossAndGradient best;
    for (int trial = 0; trial < most_trials && descent < 0 && evaluations_ < options_.max_fun; ++trial) {
      LossAndGradient candidate = evaluate(plus(point_, length, search_direction));
      const double rise = candidate.loss - current_.loss;
      if (rise < 0 && rise <= 1e-4 * length * descent) {
        too_short = length;
        best = std::move(candidate);
        if (dot(best.gradient, search_direction) >= 0.9 * descent) break;
        length = too_long == HUGE_VAL ? 4 * length : (too_short + too_long) / 2;
      } else {
        too_long = length;
        // This finds the minimum of the parabola through the two losses and the first slope.
        const double share = std::clamp(-descent * length / (2 * (rise - descent * length)), 0.1, 0.5);
        length = too_short > 0 ? (too_short + too_long) / 2 : share * length;
      }
    }
    if (too_short > 0) move(plus(Vector(search_direction.size()), too_short, search_direction), std::move(best));
    return too_short > 0;
  }

  void move(Vector step, LossAndGradient candidate) {
    point_ = plus(std::move(point_), 1, step);
    Vector change = plus(candidate.gradient, -1, current_.gradient);
    current_ = std::move(candidate);
    const double curvature = dot(step, change);
    if (curvature <= 1e-16 * dot(change, change)) return;
    if (pairs_.size() == most_pairs) pairs_.pop_front();
    pairs_.push_back({std::move(step), std::move(change), curvature});
  }

  Dataset& data_;
  const RecordPass& records_;
  const Options& options_;
  Model& model_;
  Index evaluations_ = 0;
  Vector point_;
  LossAndGradient current_;
  std::deque<CorrectionPair> pairs_;
};

}  // namespace

LossAndGradient loss_and_gradient_at(Dataset& data, const RecordPass& records, double alpha,
                                     std::vector<double> parameters) {
  const GradientPass pass{records, {Numbers(std::move(parameters))}};
  const auto* point = static_cast<const double*>(address_of(pass.parameters));
  Vector sums = totals_of(data.fold(pass), pass.size()).sums;
  const Vector stats(sums.end() - stat_count, sums.end());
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
  const auto bytes = static_cast<Index>((2 * most_pairs + 6) * model.parameters.size() * sizeof(double));
  const Reservation held = data.context().budget(host).reserve(bytes, "the history of L-BFGS");
  data.context().begin_stage("Training", 1);
  Lbfgs solver(data, records, options, model);
  solver.minimise();
  model.parameters = copy_as(records.shape.type, Numbers(solver.point()));
  model.history.moments = {};
}

}  // namespace orefold::mlp
