#include <algorithm>

#include "core/gpu.hpp"
#include "core/message.hpp"
#include "mining/mlp/batch_sampler.hpp"
#include "mining/mlp/network.hpp"
#include "mining/mlp/records.hpp"
#include "mining/mlp/solvers.hpp"
#include "orefold/error.hpp"

namespace orefold::mlp {
namespace {

/// The targets' weighted sum of squares about their means, kept by West's (1979) updates.
struct TargetSquares {
  explicit TargetSquares(Index targets) : means(targets) {}

  template <class T>
  void add(const T* targets, double own_weight) {
    if (!(own_weight > 0)) return;
    weight += own_weight;
    for (double& mean : means) {
      const double target = *targets++;
      const double distance = target - mean;
      mean += distance * (own_weight / weight);
      squares += own_weight * distance * (target - mean);
    }
  }

  std::vector<double> means;
  double weight = 0;
  double squares = 0;
};

double mean_loss(const std::vector<double>& stats) {
  return stats[loss_stat] / stats[weight_stat];
}

/// Runs the epochs of Adam or SGD, with the learning-rate schedule, early stopping and the checks for divergence.
class MinibatchTrainer {
 public:
  MinibatchTrainer(Dataset& data, const RecordPass& pass, const Options& options, Model& model)
      : context_(data.context()),
        place_(data.place()),
        shape_(pass.shape),
        options_(options),
        alpha_(options.alpha * pass.weight_scale),
        model_(model),
        history_(model.history),
        // Sparse rows get the batches of their dense form.
        sampler_(data.rows(), NetworkShape{shape_.design, shape_.inputs, shape_.type}.record_bytes(), options,
                 RandomStream{model.seed}.branch(1)),
        network_(context_, data.place(), shape_, model.parameters,
                 {SweepGoal::gradient, std::max(sampler_.batch_rows, sampler_.validation_rows), true}),
        records_(data, pass, sampler_.window_rows) {
    const Index moments = model.parameters.size() * (options.solver == Solver::adam ? 2 : 1);
    if (history_.moments.size() != moments) history_.steps = 0;
    network_.start_updates(history_.moments, moments);
    if (!shape_.classifies()) baseline_ = validation_total_squares();
  }

  void train() {
    context_.begin_stage("Training", static_cast<int>(std::min<Index>(options_.max_iter, INT32_MAX)));
    const bool is_new = history_.losses.empty();
    const Numbers start = is_new ? model_.parameters : Numbers();
    // Calls of a single epoch form one run, which their caller ends.
    if (history_.stalled_epochs > options_.n_iter_no_change && options_.max_iter > 1) start_another_run();
    if (options_.early_stopping) {
      best_ = copy_as(shape_.type, model_.parameters);
      model_.best_score = is_new ? -HUGE_VAL : validation_score();
    }
    while (model_.iterations < options_.max_iter && !model_.has_converged) {
      run_epoch();
      const double gain = options_.early_stopping ? rise_in_score() : fall_in_loss();
      history_.stalled_epochs = gain < options_.tol ? history_.stalled_epochs + 1 : 0;
      if (history_.stalled_epochs > options_.n_iter_no_change) model_.has_converged = !reduce_learning_rate();
      context_.count_pass();
      ++model_.iterations;
      if (options_.on_iteration) options_.on_iteration(model_.iterations, model_.loss);
    }
    if (is_new && is_far_worse_than(start)) diverge();
    if (options_.early_stopping) model_.parameters = std::move(best_);
  }

 private:
  /// Forgets the last run's progress, as the rows may be new ones, on which its losses say nothing.
  void start_another_run() {
    history_.stalled_epochs = history_.slowdowns = 0;
    history_.run_start = std::ssize(history_.losses);
  }

  double rate() const {
    const double first = options_.learning_rate_init;
    if (options_.solver == Solver::adam) {
      const auto steps = static_cast<double>(history_.steps);
      return first * std::sqrt(1 - std::pow(options_.beta_2, steps)) / (1 - std::pow(options_.beta_1, steps));
    }
    if (options_.learning_rate == Schedule::invscaling) {
      return first / std::pow(static_cast<double>(history_.rows_seen + 1), options_.power_t);
    }
    return options_.learning_rate == Schedule::adaptive ? first / std::pow(5, history_.slowdowns) : first;
  }

  bool reduce_learning_rate() {
    if (options_.solver != Solver::sgd || options_.learning_rate != Schedule::adaptive || rate() <= 1e-6) return false;
    ++history_.slowdowns;
    history_.stalled_epochs = 0;
    return true;
  }

  void run_epoch() {
    const bool is_adam = options_.solver == Solver::adam;
    const Index steps_before = history_.steps;
    sampler_.for_training_windows(std::ssize(history_.losses), [&](const RowOrder& order, Index count) {
      for (Examples batch = records_.window(order, count); batch.first < count; batch.first += batch.count) {
        batch.count = std::min(sampler_.batch_rows, count - batch.first);
        network_.run(batch, SweepGoal::gradient);
        if (history_.steps++ == 0) first_loss_ = mean_loss(network_.stats());
        network_.update({is_adam, options_.nesterovs_momentum, alpha_, rate(),
                         is_adam ? options_.beta_1 : options_.momentum, options_.beta_2, options_.epsilon});
      }
    });
    history_.rows_seen += sampler_.training_rows;
    model_.parameters = network_.parameters();
    history_.moments = network_.moments();
    const std::vector<double> totals = network_.take_totals();
    if (totals[weight_stat] == 0) throw InputError("Every training row is dropped, or has a weight of zero.");
    const double penalty = alpha_ / 2 * shape_.squared_weights(model_.parameters);
    const auto steps = static_cast<double>(history_.steps - steps_before);
    data_loss_ = mean_loss(totals);
    model_.loss = history_.losses.emplace_back((totals[loss_stat] + steps * penalty) / totals[weight_stat]);
    if (!has_sane_values()) diverge();
  }

  bool has_sane_values() const {
    return std::isfinite(model_.loss) && are_within(model_.parameters, 1e12) &&
           are_within(history_.moments, __DBL_MAX__);
  }

  /// Returns whether the last epoch's loss is far above that of these parameters. The first batch may be unlike the
  /// rest, so it only decides whether to measure on all the rows.
  bool is_far_worse_than(const Numbers& parameters) {
    constexpr double factor = 100;
    if (data_loss_ <= factor * first_loss_) return false;
    Network other(context_, place_, shape_, parameters, {SweepGoal::gradient, sampler_.window_rows, true});
    sampler_.for_training_windows(0, [&](const RowOrder& order, Index count) {
      other.run(records_.window(order, count), SweepGoal::stats, order.window_start > 0);
    });
    return data_loss_ > factor * mean_loss(other.stats());
  }

  [[noreturn]] void diverge() const {
    throw InputError(message("Training diverged by epoch ", history_.losses.size(),
                             " with learning_rate_init=", options_.learning_rate_init, ". Lower that",
                             model_.features.scale.empty() ? ", or scale the columns with standardize=True" : "",
                             shape_.classifies() ? "." : ", or scale the targets."));
  }

  /// Returns the validation targets' total sum of squares, which is the denominator of R^2.
  double validation_total_squares() {
    TargetSquares total(shape_.targets());
    sampler_.for_validation_windows([&](const RowOrder& order, Index count) {
      visit_real(shape_.type, [&]<class T>(T) {
        const T* targets = static_cast<const T*>(records_.on_host(order, count)) + shape_.dense_inputs();
        for (Index row = 0; row < count; ++row) {
          total.add(targets + row * shape_.record_size(), targets[row * shape_.record_size() + shape_.targets()]);
        }
      });
    });
    return total.squares;
  }

  double validation_score() {
    sampler_.for_validation_windows([&](const RowOrder& order, Index count) {
      network_.run(records_.window(order, count), SweepGoal::stats, order.window_start > 0);
    });
    const std::vector<double> stats = network_.stats();
    const double baseline = shape_.classifies() ? stats[weight_stat] : baseline_;
    if (baseline == 0) {
      throw InputError(
          "The rows that early stopping holds out have no weight, or all the same target. Raise "
          "validation_fraction, or turn early_stopping off.");
    }
    return 1 - stats[error_stat] / baseline;
  }

  /// These two measure the latest epoch against the best one before it.
  double rise_in_score() {
    const double rise = history_.validation_scores.emplace_back(validation_score()) - model_.best_score;
    if (rise > 0) {
      model_.best_score = history_.validation_scores.back();
      best_ = copy_as(shape_.type, model_.parameters);
    }
    return rise;
  }

  double fall_in_loss() const {
    const auto earlier = std::span(history_.losses).first(history_.losses.size() - 1).subspan(history_.run_start);
    return earlier.empty() ? HUGE_VAL : std::ranges::min(earlier) - model_.loss;
  }

  Context& context_;
  Place place_;
  const NetworkShape& shape_;
  const Options& options_;
  double alpha_;
  Model& model_;
  History& history_;
  BatchSampler sampler_;
  Network network_;
  Records records_;
  double baseline_ = 0;
  double data_loss_ = 0;   // This is the last epoch's loss, without the penalty.
  double first_loss_ = 0;  // This is the first batch's loss.
  Numbers best_;
};

}  // namespace

void train_minibatch(Dataset& data, const RecordPass& records, const Options& options, Model& model) {
  std::optional<gpu::DeviceGuard> selection;
  if (data.place() != host) selection.emplace(data.place());
  data.context().begin_stage("Reading", 1);
  MinibatchTrainer(data, records, options, model).train();
}

}  // namespace orefold::mlp
