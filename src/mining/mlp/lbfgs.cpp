// Liu and Nocedal (1989). The line search asks only for Wolfe's weak conditions, which suit the kinks of a rectifier.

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

class Lbfgs {
 public:
  Lbfgs(Dataset& data, const RecordPass& records, const Options& options, Model& model)
      : data_(data),
        records_(records),
        options_(options),
        model_(model),
        point_(model.parameters.doubles()),
        here_(evaluate(point_)) {
    if (std::isfinite(here_.loss)) return;
    throw InputError(
        "Training diverged at once, as the loss overflows. Scale the columns with standardize=True, and "
        "any targets too.");
  }

  const Vector& point() const { return point_; }

  void minimise() {
    constexpr double least_fall = 2.2e-9;
    const auto is_level = [&](double slope) { return std::abs(slope) <= options_.tol; };
    for (model_.loss = here_.loss; !std::ranges::all_of(here_.gradient, is_level);) {
      if (model_.iterations == options_.max_iter || evaluations_ >= options_.max_fun) return;
      if (!step_along(direction())) {
        if (evaluations_ >= options_.max_fun) return;
        if (pairs_.empty()) break;  // Rounding hides whatever slope is left.
        pairs_.clear();
        continue;
      }
      const double fall = std::exchange(model_.loss, here_.loss) - here_.loss;
      data_.context().begin_stage("Training", 1);
      ++model_.iterations;
      if (options_.on_iteration) options_.on_iteration(model_.iterations, model_.loss);
      if (fall <= least_fall * std::max(here_.loss, 1.0)) break;
    }
    model_.has_converged = true;
  }

 private:
  struct Pair {
    Vector step;
    Vector change;  // Of the gradient.
    double curvature;
  };

  Slope evaluate(Vector parameters) {
    ++evaluations_;
    return slope_at(data_, records_, options_.alpha, std::move(parameters));
  }

  Vector direction() const {
    Vector way = plus(Vector(here_.gradient.size()), -1, here_.gradient);
    Vector shares(pairs_.size());
    for (std::size_t at = pairs_.size(); at-- > 0;) {
      shares[at] = dot(pairs_[at].step, way) / pairs_[at].curvature;
      way = plus(std::move(way), -shares[at], pairs_[at].change);
    }
    const double scale = pairs_.empty() ? 1 / std::sqrt(dot(way, way))
                                        : pairs_.back().curvature / dot(pairs_.back().change, pairs_.back().change);
    for (double& item : way) item *= scale;
    for (std::size_t at = 0; at < pairs_.size(); ++at) {
      const double back = dot(pairs_[at].change, way) / pairs_[at].curvature;
      way = plus(std::move(way), shares[at] - back, pairs_[at].step);
    }
    return way;
  }

  /// False if no length lowers the loss enough.
  bool step_along(const Vector& way) {
    constexpr int most_trials = 30;
    const double descent = dot(here_.gradient, way);
    double too_short = 0;
    double too_long = HUGE_VAL;
    double length = 1;
    Slope best;
    for (int trial = 0; trial < most_trials && descent < 0 && evaluations_ < options_.max_fun; ++trial) {
      Slope there = evaluate(plus(point_, length, way));
      const double rise = there.loss - here_.loss;
      if (rise < 0 && rise <= 1e-4 * length * descent) {
        too_short = length;
        best = std::move(there);
        if (dot(best.gradient, way) >= 0.9 * descent) break;
        length = too_long == HUGE_VAL ? 4 * length : (too_short + too_long) / 2;
      } else {
        too_long = length;
        // The lowest point of a parabola through what is known.
        const double share = std::clamp(-descent * length / (2 * (rise - descent * length)), 0.1, 0.5);
        length = too_short > 0 ? (too_short + too_long) / 2 : share * length;
      }
    }
    if (too_short > 0) move(plus(Vector(way.size()), too_short, way), std::move(best));
    return too_short > 0;
  }

  void move(Vector step, Slope there) {
    point_ = plus(std::move(point_), 1, step);
    Vector change = plus(there.gradient, -1, here_.gradient);
    here_ = std::move(there);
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
  Slope here_;
  std::deque<Pair> pairs_;
};

}  // namespace

Slope slope_at(Dataset& data, const RecordPass& records, double alpha, std::vector<double> parameters) {
  const GradientPass pass{records, {Numbers(std::move(parameters))}};
  const auto* point = static_cast<const double*>(address_of(pass.parameters));
  Vector sums = totals_of(data.fold(pass), pass.size()).sums;
  const Vector tallies(sums.end() - tally_count, sums.end());
  const double weight = tallies[weight_tally];
  if (weight == 0) throw InputError("Every training row is dropped, or has a weight of zero.");
  if (weight < 0) return {HUGE_VAL};
  alpha *= records.weight_scale;
  sums.resize(pass.parameters.size());
  for (std::size_t at = 0; const std::uint8_t is_weight : records.shape.weight_flags()) {
    sums[at] = (sums[at] + is_weight * alpha * point[at]) / weight;
    ++at;
  }
  return {(tallies[loss_tally] + alpha / 2 * records.shape.squared_weights(pass.parameters)) / weight, std::move(sums)};
}

void train_by_passes(Dataset& data, const RecordPass& records, const Options& options, Model& model) {
  const auto bytes = static_cast<Index>((2 * most_pairs + 6) * model.parameters.size() * sizeof(double));
  const Reservation held = data.context().budget(host).reserve(bytes, "the history of L-BFGS");
  data.context().begin_stage("Training", 1);
  Lbfgs solver(data, records, options, model);
  solver.minimise();
  model.parameters = copy_as(records.shape.type, Numbers(solver.point()));
  model.history.moments = {};
}

}  // namespace orefold::mlp
