// The parameters that L-BFGS sees are the coefficients of a LinearMap, whose numbers are shifted to about their means.

#include <cmath>
#include <numeric>

#include "core/require.hpp"
#include "engine/statistics/class_sums.hpp"
#include "kernels/lbfgs.hpp"
#include "mining/classes/distributions.hpp"
#include "mining/linear/coded_features.hpp"
#include "mining/linear/driver.hpp"
#include "mining/linear/logistic_errors.hpp"
#include "mining/linear/matrices.hpp"
#include "mining/linear/preconditioner.hpp"
#include "mining/linear/slopes.hpp"
#include "mining/linear/used_columns.hpp"

namespace orefold::linear {
namespace {

void check_logistic_options(const LogisticOptions& options) {
  require_within("The number of classes", options.classes, 2, max_classes);
  require_within("alpha", options.alpha, 0, max_value);
  require_within("intercept_scaling", options.intercept_scaling, 0, max_value);
  require_within("l1_ratio", options.l1_ratio, 0, 1);
  require_within("tol", options.tolerance, 0, HUGE_VAL);
  require_within("max_iter", options.max_iterations, 0, INT64_MAX);
  for (const double weight : options.class_weights) require_within("Each class's weight", weight, 0, max_weight);
  if (!options.class_weights.empty() && std::ssize(options.class_weights) != options.classes)
    throw InputError("Each class needs one weight.");
}

std::vector<double> balancing_weights(Dataset& data, const ValueRange& value_range, Index classes) {
  const std::vector<double> totals = class_totals(data, value_range, classes);
  std::vector<double> weights(classes);
  double total = 0;
  for (Index label = 0; label < classes; ++label) {
    weights[label] = totals[(label + 1) * (data.width() + 1) - 1];
    total += weights[label];
  }
  for (double& weight : weights) weight = weight > 0 ? total / static_cast<double>(classes) / weight : 0;
  return weights;
}

class LogisticTrainer {
 public:
  LogisticTrainer(Dataset& data, const LogisticOptions& options, const LearntFeatures& learnt)
      : data_(data),
        options_(options),
        features_(learnt.features),
        pass_(pass_for(learnt)),
        terms_(map().terms_of_features()),
        moments_(data.is_sparse() ? column_moments(data, learnt.value_range, true) : std::vector<Moments>{}),
        summer_(data, moments_),
        preconditioner_(data, map(), has_free_intercept(options) && features_.mean.empty(),
                        learnt.value_range.magnitude, moments_),
        scales_(map().terms()) {
    for (std::size_t feature = 0; feature < terms_.size(); ++feature)
      scales_[terms_[feature]] = features_.scale.empty() ? 1 : features_.scale[feature];
    if (options.fit_intercept && options.intercept_scaling > 0)
      scales_[map().inputs() - 1] = 1 / options.intercept_scaling;
  }

  LogisticFit fit() {
    std::vector<double> start = start_point();
    data_.context().begin_stage("Training", 1);
    sum_at(start);  // The penalties depend on the total weight.
    if (weight() == 0) throw InputError("Every training row is dropped, or has a weight of zero.");
    const LbfgsResult result = minimise(data_.context(), problem(), std::move(start));
    if (!std::isfinite(result.loss)) throw InputError("The loss overflows. Scale the columns with standardize=True.");
    const bool separates = options_.alpha == 0 && sum_at(result.point)[result.point.size() + mistakes_sum] == 0;
    return {model_at(result.point), result.iterations, result.has_converged, separates};
  }

 private:
  LinearMap& map() { return pass_.map; }
  const LinearMap& map() const { return pass_.map; }
  Index intercept(Index output) const { return (map().inputs() - 1) * map().outputs + output; }
  double weight() const { return total_weight_; }

  SlopePass pass_for(const LearntFeatures& learnt) const {
    SlopePass pass{LinearMap::of(data_.raw_width(), features_.categories), true, options_.class_weights};
    pass.map.resize(options_.classes == 2 ? 1 : options_.classes);
    for (Index feature = 0; const Index term : pass.map.terms_of_features()) {
      if (term < pass.map.numbers && !features_.mean.empty()) pass.map.shift[term] = features_.mean[feature];
      ++feature;
    }
    pass.most_weight =
        data_.is_weighted() || data_.encoding().drops ? std::ldexp(1, learnt.value_range.weights.high) : 1;
    if (!options_.class_weights.empty()) pass.most_weight *= std::ranges::max(options_.class_weights);
    return pass;
  }

  /// Returns how much larger a model's intercept is than that of the shifted numbers.
  double intercept_offset(std::span<const double> point, Index output) const {
    double offset = 0;
    for (Index number = 0; number < map().numbers && features_.mean.empty(); ++number)
      offset -= map().shift[number] * point[number * map().outputs + output];
    return offset;
  }

  std::vector<double> start_point() const {
    std::vector<double> point(map().coefficients.size());
    if (options_.start_coefficients.empty()) return point;
    check({data_.raw_width(), features_, options_.start_coefficients, options_.start_intercepts});
    if (std::ssize(options_.start_intercepts) != map().outputs) throw InputError("The start has other classes.");
    auto next = options_.start_coefficients.begin();
    for (Index output = 0; output < map().outputs; ++output) {
      for (const Index term : terms_) point[term * map().outputs + output] = *next++ / scales_[term];
      if (options_.fit_intercept)
        point[intercept(output)] = options_.start_intercepts[output] - intercept_offset(point, output);
    }
    return point;
  }

  Model model_at(std::span<const double> point) const {
    Model model{data_.raw_width(), features_, {}, std::vector<double>(map().outputs)};
    for (Index output = 0; output < map().outputs; ++output) {
      for (const Index term : terms_)
        model.coefficients.push_back(point[term * map().outputs + output] * scales_[term]);
      model.intercepts[output] = point[intercept(output)] + intercept_offset(point, output);
    }
    return model;
  }

  /// Returns the sums of a pass, which is not run again for the same point.
  const std::vector<double>& sum_at(const std::vector<double>& point) {
    if (point == summed_point_) return sums_;
    map().coefficients = summed_point_ = point;
    fill_missing_terms(map(), features_);
    sums_ = summer_.sums_of(pass_);
    share_missing_terms(map(), features_, sums_);
    if (total_weight_ == 0) total_weight_ = sums_.back() == 0 ? sums_[point.size() + weight_sum] : 1;
    return sums_;
  }

  /// Returns the mean loss with its L2 penalty, and the gradient of that.
  LossAndGradient loss_at(const std::vector<double>& point) {
    const std::vector<double>& sums = sum_at(point);
    if (sums.back() != 0) return {HUGE_VAL, point};
    LossAndGradient found{sums[point.size() + loss_sum] / weight(), std::vector<double>(point.size())};
    for (Index at = 0; at < std::ssize(point); ++at) {
      const Index term = at / map().outputs;
      const bool is_free = scales_[term] > 0 || (term == map().inputs() - 1 && options_.fit_intercept);
      found.loss += l2(term) * point[at] * point[at] / 2;
      found.gradient[at] = is_free ? sums[at] / weight() + l2(term) * point[at] : 0;
    }
    return found;
  }

  double l2(Index term) const {
    return options_.alpha * (1 - options_.l1_ratio) / weight() * scales_[term] * scales_[term];
  }

  LbfgsProblem problem() {
    LbfgsProblem problem{.evaluate = [this](const std::vector<double>& point) { return loss_at(point); },
                         .tolerance = options_.tolerance,
                         .max_iterations = options_.max_iterations,
                         .is_convex = true,
                         .precondition = [this](std::vector<double>& vector) { preconditioner_.apply(vector); },
                         .on_iteration = options_.on_iteration};
    const double l1 = options_.alpha * options_.l1_ratio / weight();
    std::vector<double> penalties(map().terms());
    for (Index term = 0; term < map().terms(); ++term) {
      penalties[term] = l2(term);
      problem.slope_units.resize(problem.slope_units.size() + map().outputs, preconditioner_.unit(term));
      if (l1 > 0) problem.l1.resize(problem.slope_units.size(), l1 * scales_[term]);
    }
    if (!options_.fit_intercept) penalties[map().inputs() - 1] = 1e200;
    preconditioner_.invert(data_.context(), penalties, l1 > 0);
    return problem;
  }

  Dataset& data_;
  const LogisticOptions& options_;
  const Features& features_;
  SlopePass pass_;
  std::vector<Index> terms_;
  std::vector<Moments> moments_;
  SlopeSummer summer_;
  Preconditioner preconditioner_;
  std::vector<double>
      scales_;  // A term's coefficient times this is its feature's. It is 0 for a term that is no feature.
  double total_weight_ = 0;
  std::vector<double> summed_point_;
  std::vector<double> sums_;
};

}  // namespace

Workload logistic_workload(const LogisticOptions& options) {
  return {std::min<Index>(options.max_iterations, 15), 16 + Index{2} * options.classes};
}

LogisticFit fit_logistic(Dataset& data, LogisticOptions options) {
  check_logistic_options(options);
  const UsedColumns used(data, options.features, most_dense_inputs);
  options.features = used.narrowed(options.features);
  options.start_coefficients = used.narrowed(options.start_coefficients);
  const Index parameters = feature_count(options.features.categories, data.raw_width()) * options.classes;
  const Reservation held = data.context().budget(host).reserve(64 * parameters, "the coefficients");
  const LearntFeatures learnt = learn_coded_features(data, options.features);
  if (options.balances_classes) options.class_weights = balancing_weights(data, learnt.value_range, options.classes);
  LogisticFit fit = LogisticTrainer(data, options, learnt).fit();
  if (!options.fit_intercept) std::ranges::fill(fit.model.intercepts, 0.0);
  const Contrasts contrasts(data, learnt.value_range, options);
  const std::size_t width = fit.model.coefficients.size() / fit.model.intercepts.size();
  for (std::size_t output = 0; output < fit.model.intercepts.size(); ++output)
    fit.model.intercepts[output] += contrasts.centre(std::span(fit.model.coefficients).subspan(output * width, width));
  // A number that is added to all classes' intercepts changes nothing, so they are made to add up to zero.
  std::vector<double>& intercepts = fit.model.intercepts;
  const double total = options.classes > 2 ? std::accumulate(intercepts.begin(), intercepts.end(), 0.0) : 0;
  for (double& intercept : intercepts) intercept -= total / options.classes;
  fit.unbounded = contrasts.unbounded();
  if (options.alpha == 0 && !data.is_sparse()) add_standard_errors(data, options, contrasts, fit);
  fit.model = used.widened(std::move(fit.model));
  return fit;
}

}  // namespace orefold::linear
