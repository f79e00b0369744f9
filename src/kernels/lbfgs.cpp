// The line search asks only for the weak Wolfe conditions, which suit the kinks of a ReLU.

#include "kernels/lbfgs.hpp"

#include <algorithm>
#include <cmath>
#include <deque>
#include <numeric>
#include <optional>
#include <utility>

namespace orefold {
namespace {

/// Minimises a loss, with as few evaluations as it can.
class Lbfgs {
 public:
  using Vector = std::vector<double>;

  static constexpr std::size_t most_pairs = 10;

  Lbfgs(Context& context, const LbfgsProblem& problem, Vector start)
      : context_(context), problem_(problem), current_(evaluate(std::move(start))) {}

  LbfgsResult minimise() {
    const bool has_converged = std::isfinite(current_.loss) && descend();
    return {std::move(current_.point), current_.loss, iterations_, has_converged};
  }

 private:
  /// A point with its loss, which includes the L1 penalty, and the gradient of the rest.
  struct Trial {
    Vector point;
    double loss;
    Vector gradient;
  };

  /// One iteration's step, and the change of the gradient over it. `curvature` is their dot product.
  struct CorrectionPair {
    Vector step;
    Vector change;
    double curvature;
  };

  static double dot(const Vector& one, const Vector& other) {
    return std::inner_product(one.begin(), one.end(), other.begin(), 0.0);
  }

  static Vector plus(Vector&& sum, double factor, const Vector& other) {
    for (std::size_t at = 0; at < sum.size(); ++at) sum[at] += factor * other[at];
    return std::move(sum);
  }

  /// New vectors lie on huge pages, as with millions of parameters their page faults would outlast the arithmetic.
  static Vector plus(const Vector& one, double factor, const Vector& other) {
    return plus(huge_page_copy(one), factor, other);
  }

  /// Returns false if it meets a limit first.
  bool descend() {
    for (Vector slopes = slopes_at(current_); !is_flat(slopes); slopes = slopes_at(current_)) {
      if (iterations_ == problem_.max_iterations || evaluations_ >= problem_.max_evaluations) return false;
      const double earlier = current_.loss;
      if (!line_search(slopes, direction(slopes))) {
        if (evaluations_ >= problem_.max_evaluations) return false;
        if (pairs_.empty()) break;  // Rounding hides whatever slope is left.
        pairs_.clear();
        continue;
      }
      context_.begin_stage("Training", 1);
      ++iterations_;
      if (problem_.on_iteration) problem_.on_iteration(iterations_, current_.loss);
      if (!problem_.is_convex && earlier - current_.loss <= problem_.least_fall * std::max(current_.loss, 1.0)) break;
    }
    return true;
  }

  Trial evaluate(Vector point) {
    ++evaluations_;
    auto [loss, gradient] = problem_.evaluate(huge_page_copy(point));
    for (std::size_t at = 0; at < problem_.l1.size(); ++at) loss += problem_.l1[at] * std::abs(point[at]);
    return {std::move(point), loss, std::move(gradient)};
  }

  /// Returns the gradient. At a kink of the L1 penalty, it has the least steep of the slopes there.
  Vector slopes_at(const Trial& trial) const {
    Vector slopes = huge_page_copy(trial.gradient);
    for (std::size_t at = 0; at < problem_.l1.size(); ++at) {
      const double l1 = problem_.l1[at];
      slopes[at] += trial.point[at] != 0 ? std::copysign(l1, trial.point[at]) : -std::clamp(slopes[at], -l1, l1);
    }
    return slopes;
  }

  bool is_flat(const Vector& slopes) const {
    for (std::size_t at = 0; at < slopes.size(); ++at) {
      const double unit = problem_.slope_units.empty() ? 1 : problem_.slope_units[at];
      if (!(std::abs(slopes[at]) <= problem_.tolerance * unit)) return false;
    }
    return true;
  }

  /// Returns whether the L1 penalty holds a parameter at zero.
  bool is_held(std::size_t at, const Vector& slopes) const {
    return problem_.l1[at] > 0 && current_.point[at] == 0 && slopes[at] == 0;
  }

  /// Returns the pairs as they are among the parameters that may move, whose own Hessian is the one to invert.
  std::deque<CorrectionPair> pairs_among_free(const Vector& slopes) const {
    std::deque<CorrectionPair> pairs;
    for (CorrectionPair pair : pairs_) {
      for (std::size_t at = 0; at < slopes.size(); ++at) {
        if (is_held(at, slopes)) pair.step[at] = pair.change[at] = 0;
      }
      pair.curvature = dot(pair.step, pair.change);
      if (pair.curvature > 0) pairs.push_back(std::move(pair));
    }
    return pairs;
  }

  Vector direction(const Vector& slopes) const {
    if (problem_.l1.empty()) return two_loops(slopes, pairs_);
    Vector found = two_loops(slopes, pairs_among_free(slopes));
    for (std::size_t at = 0; at < found.size(); ++at) {
      if (problem_.l1[at] > 0 && current_.point[at] == 0 && found[at] * slopes[at] >= 0) found[at] = 0;
    }
    return found;
  }

  Vector preconditioned(Vector vector) const {
    if (problem_.precondition) problem_.precondition(vector);
    return vector;
  }

  double preconditioned_square(const Vector& vector) const {
    return problem_.precondition ? dot(vector, preconditioned(vector)) : dot(vector, vector);
  }

  /// Returns the search direction, by the two-loop recursion.
  Vector two_loops(const Vector& slopes, const std::deque<CorrectionPair>& pairs) const {
    Vector found = plus(huge_page_zeros(std::ssize(slopes)), -1, slopes);
    Vector alphas(pairs.size());
    for (std::size_t at = pairs.size(); at-- > 0;) {
      alphas[at] = dot(pairs[at].step, found) / pairs[at].curvature;
      found = plus(std::move(found), -alphas[at], pairs[at].change);
    }
    double scale = problem_.precondition ? 1 : 1 / std::sqrt(dot(found, found));
    if (!pairs.empty()) scale = pairs.back().curvature / preconditioned_square(pairs.back().change);
    found = preconditioned(std::move(found));
    for (double& item : found) item *= scale;
    for (std::size_t at = 0; at < pairs.size(); ++at) {
      const double beta = dot(pairs[at].change, found) / pairs[at].curvature;
      found = plus(std::move(found), alphas[at] - beta, pairs[at].step);
    }
    return found;
  }

  /// Returns a step along the direction, which stops at zero for each parameter that the L1 penalty has a kink for.
  Vector step_along(const Vector& search_direction, double length) const {
    Vector step = plus(huge_page_zeros(std::ssize(search_direction)), length, search_direction);
    for (std::size_t at = 0; at < problem_.l1.size(); ++at) {
      const double from = current_.point[at];
      if (problem_.l1[at] > 0 && from * (from + step[at]) < 0) step[at] = -from;
    }
    return step;
  }

  bool is_low_enough(const Trial& candidate, const Vector& step, double expected_rise) const {
    const double rise = candidate.loss - current_.loss;
    if (!problem_.is_convex || !(std::abs(rise) <= 1e-13 * current_.loss))
      return rise < 0 && rise <= 1e-4 * expected_rise;
    const double bend = dot(plus(candidate.gradient, -1, current_.gradient), step);
    return bend > 0 && bend < -1.8 * expected_rise;
  }

  /// Searches along the direction and moves there. Returns false if no step length lowers the loss enough.
  bool line_search(const Vector& slopes, const Vector& search_direction) {
    constexpr int most_trials = 30;
    const double descent = dot(slopes, search_direction);
    double too_short = 0;
    double too_long = HUGE_VAL;
    double length = 1;
    std::optional<Trial> best;
    for (int trial = 0; trial < most_trials && descent < 0 && evaluations_ < problem_.max_evaluations; ++trial) {
      const Vector step = step_along(search_direction, length);
      Trial candidate = evaluate(plus(current_.point, 1, step));
      const double rise = candidate.loss - current_.loss;
      if (is_low_enough(candidate, step, problem_.l1.empty() ? length * descent : dot(slopes, step))) {
        too_short = length;
        best = std::move(candidate);
        if (!problem_.l1.empty() || dot(best->gradient, search_direction) >= 0.9 * descent) break;
        length = too_long == HUGE_VAL ? 4 * length : (too_short + too_long) / 2;
      } else {
        too_long = length;
        // This finds the minimum of the parabola through the two losses and the first slope.
        const double share = std::clamp(-descent * length / (2 * (rise - descent * length)), 0.1, 0.5);
        length = too_short > 0 ? (too_short + too_long) / 2 : share * length;
      }
    }
    if (best) move(step_along(search_direction, too_short), *std::move(best));
    return too_short > 0;
  }

  void move(Vector step, Trial candidate) {
    Vector change = plus(candidate.gradient, -1, current_.gradient);
    current_ = std::move(candidate);
    const double curvature = dot(step, change);
    if (curvature <= 1e-16 * preconditioned_square(change)) return;
    if (pairs_.size() == most_pairs) pairs_.pop_front();
    pairs_.push_back({std::move(step), std::move(change), curvature});
  }

  Context& context_;
  const LbfgsProblem& problem_;
  Index evaluations_ = 0;
  Index iterations_ = 0;
  Trial current_;
  std::deque<CorrectionPair> pairs_;
};

}  // namespace

LbfgsResult minimise(Context& context, const LbfgsProblem& problem, std::vector<double> start) {
  const std::size_t vectors = (problem.l1.empty() ? 2 : 4) * Lbfgs::most_pairs + 10;
  const auto bytes = static_cast<Index>(vectors * start.size() * sizeof(double));
  const Reservation held = context.budget(host).reserve(bytes, "the history of L-BFGS");
  context.begin_stage("Training", 1);
  return Lbfgs(context, problem, std::move(start)).minimise();
}

}  // namespace orefold
