#include "mining/ensemble/boosting.hpp"

#include "core/require.hpp"
#include "engine/statistics/binning.hpp"
#include "engine/statistics/features.hpp"
#include "mining/ensemble/leaf_values.hpp"
#include "mining/ensemble/model.hpp"
#include "mining/ensemble/passes.hpp"

namespace orefold::ensemble {
namespace {

constexpr Index most_outputs = Index{1} << 16;

/// A leaf must have this share of one average row's weight as its Hessian.
constexpr double least_hessian = 1e-3;

/// A step on a logarithmic scale is held to this. A rare class has tiny Hessians, which would give huge Newton steps.
constexpr double most_log_step = 10;

/// A round's loss is summed on the scale of the round before, so a term may grow by this factor without being cut.
constexpr double loss_headroom = 256;

enum class Draws : std::uint8_t { validation, rows, columns };

/// The rounding has draws of its own, so that a fit which samples nothing does not depend on the seed.
constexpr RandomStream rounding_noise{};

RandomStream stream_of(const Options& options, Draws purpose) {
  return RandomStream{options.seed}.branch(static_cast<Index>(purpose));
}

void check_constraints(const Options& options, Index columns) {
  if (!options.monotonic.empty() && std::ssize(options.monotonic) != columns) {
    throw InputError(
        message("There are ", options.monotonic.size(), " monotonic constraints for ", columns, " columns."));
  }
  for (std::size_t column = 0; column < options.monotonic.size(); ++column) {
    require_within<int>("A monotonic constraint", options.monotonic[column], -1, 1);
    if (options.monotonic[column] == 0) continue;
    if (options.loss == Loss::log_loss && options.classes > 2)
      throw InputError("Monotonic constraints are not supported for multiclass classification.");
    if (!options.categories.empty() && options.categories[column] > 0)
      throw InputError("Categorical features cannot have monotonic constraints.");
  }
  if (std::ssize(options.interactions) % columns != 0)
    throw InputError("Each set of interactions needs a flag for each column.");
}

void check_options(const Options& options, Index columns) {
  check_categories(options.categories, columns);
  require_within<Index>("The number of classes", options.classes, 2, most_outputs);
  require_within("max_iter", options.max_iter, 1, INT32_MAX);
  require_within("learning_rate", options.learning_rate, 0, 1e6);
  require_within("max_leaf_nodes", options.max_leaf_nodes, 2, Options::unlimited);
  require_within("max_depth", options.max_depth, 1, Options::unlimited);
  require_within("min_samples_leaf", options.min_samples_leaf, 1, Options::unlimited);
  require_within("l2_regularization", options.l2_regularization, 0, max_value);
  require_within("max_bins", options.max_bins, 2, most_bins - 1);
  require_within("max_features", options.max_features, 1e-9, 1);
  require_within("subsample", options.subsample, 1e-9, 1);
  require_within("validation_fraction", options.validation_fraction, 0, 1);
  require_within("n_iter_no_change", options.n_iter_no_change, 1, Options::unlimited);
  require_within("tol", options.tol, 0, HUGE_VAL);
  if (!options.class_weights.empty() &&
      (options.loss != Loss::log_loss || std::ssize(options.class_weights) != options.classes)) {
    throw InputError(
        message("There are ", options.class_weights.size(), " class weights for ", options.classes, " classes."));
  }
  for (const double weight : options.class_weights) require_within("A class's weight", weight, 0, max_weight);
  if (options.loss == Loss::quantile) {
    require_within<Index>("The number of quantiles", std::ssize(options.quantiles), 1, most_outputs);
    for (const double quantile : options.quantiles) require_within("A quantile", quantile, 1e-9, 1 - 1e-9);
    if (std::ranges::adjacent_find(options.quantiles, std::greater_equal{}) != options.quantiles.end())
      throw InputError("The quantiles must ascend.");
  }
  check_constraints(options, columns);
}

Objective objective_of(const Options& options) {
  Objective objective{.class_weights = options.class_weights,
                      .validation_draws = stream_of(options, Draws::validation),
                      .validation_fraction = *options.early_stopping ? options.validation_fraction : 0};
  if (options.loss == Loss::absolute_error) objective.quantiles = {0.5};
  if (options.loss == Loss::quantile) objective.quantiles = options.quantiles;
  if (options.loss == Loss::quantile) objective.outputs = std::ssize(options.quantiles);
  if (options.loss == Loss::log_loss && options.classes > 2) objective.outputs = options.classes;
  objective.kind = kind_of(options.loss, objective.outputs);
  return objective;
}

/// Holds what a fit learns of its targets before it starts.
struct TargetSummary {
  double training_weight;
  double validation_weight;
  FixedPoint weights;
  std::vector<double> means;  ///< It has each class's share of the training weight, or the mean target.
};

TargetSummary summarise_targets(Dataset& data, const Options& options, const Objective& objective) {
  const bool is_classifier = options.loss == Loss::log_loss;
  if (is_classifier ? !data.is_labelled() : data.target_count() != 1)
    throw InputError("Boosting needs a label or one target for each row.");
  TargetPass pass{objective, is_classifier ? options.classes : 1};
  const Reduction ranges = data.fold(pass);
  const auto largest = [&](Index slot) { return value_of(RowTotals{ranges}.maximum(slot)); };
  pass.weights = FixedPoint::for_sum(data.rows(), largest(TargetPass::largest_weight));
  pass.terms = FixedPoint::for_sum(data.rows(), largest(TargetPass::largest_term));
  const Reduction sums = data.fold(pass);
  const auto weight = [&](Index slot) { return pass.weights.value_of(RowTotals{sums}.sum(slot)); };
  TargetSummary summary{weight(TargetPass::training_weight), weight(TargetPass::validation_weight), pass.weights, {}};
  if (summary.training_weight == 0)
    throw InputError("No row with a weight above zero is left to train on. Check the weights and validation_fraction.");
  for (Index total = 0; total < pass.totals; ++total) {
    summary.means.push_back(pass.terms.value_of(RowTotals{sums}.sum(TargetPass::first_total + total)) /
                            summary.training_weight);
  }
  const double least = -largest(TargetPass::negated_least_target);
  if (options.loss == Loss::gamma && least <= 0) throw InputError("loss='gamma' requires strictly positive y.");
  if (options.loss == Loss::poisson && (least < 0 || summary.means[0] <= 0))
    throw InputError("loss='poisson' requires non-negative y and sum(y) > 0.");
  return summary;
}

/// Returns the best constant margins. Those of quantiles need the rows, and start from zero.
std::vector<double> baseline_of(const Objective& objective, std::span<const double> means) {
  const auto log_of_share = [](double share) { return portable_log(std::max(share, 1e-15)); };
  std::vector<double> baseline(objective.outputs);
  if (objective.kind == LossKind::squared) baseline[0] = means[0];
  if (objective.kind == LossKind::poisson || objective.kind == LossKind::gamma)
    baseline[0] = portable_log(std::max(means[0], 1e-130));
  if (objective.kind == LossKind::binomial) baseline[0] = log_of_share(means[1]) - log_of_share(means[0]);
  if (objective.kind == LossKind::multinomial) std::ranges::transform(means, baseline.begin(), log_of_share);
  return baseline;
}

/// Returns the factor that turns the objective's mean into the loss that a user is shown.
double loss_factor(const Options& options, const Objective& objective) {
  if (options.loss == Loss::quantile) return 1 / static_cast<double>(objective.outputs);
  return options.loss == Loss::absolute_error ? 2 : 1;
}

/// Returns a model that has only the lists of one tree's nodes.
Model nodes_of(const GrowingTree& grown, const GrowingTree::Finished& tree, double gain_unit) {
  Model lists;
  for (std::size_t at = 0; at < tree.nodes.size(); ++at) {
    const BinnedNode& node = tree.nodes[at];
    const GrowingTree::Node& source = grown[tree.sources[at]];
    if (!std::isfinite(node.value)) throw InputError("The fit has diverged. Lower learning_rate.");
    lists.columns.push_back(node.column);
    lists.left.push_back(node.left);
    lists.left_bins.insert(lists.left_bins.end(), std::begin(node.left_bins.words), std::end(node.left_bins.words));
    lists.values.push_back(node.value);
    lists.rows.push_back(source.sums.rows);
    lists.gains.push_back(node.column >= 0 ? source.split.gain * gain_unit : 0);
  }
  return lists;
}

/// Runs Friedman's gradient boosting (2001), with Newton steps in the leaves.
class Booster {
 public:
  Booster(Dataset& data, const Options& options, const Model* earlier)
      : data_(data),
        options_(options),
        objective_(objective_of(options)),
        targets_(summarise_targets(data, options, objective_)),
        model_(earlier != nullptr ? *earlier : empty_model()),
        layout_(HistogramLayout::of(bins_of(model_))) {
    if (model_.loss != options.loss || std::ssize(model_.baseline) != objective_.outputs)
      throw InputError("A warm start must keep the model's loss, classes and quantiles.");
    data.encode({.bins = bins_of(model_)});
    rows_ = resident_rows(data, objective_, layout_, options);
    if (!rows_) rows_ = rows_by_passes(data, objective_, layout_);
    rows_->reset(model_.baseline, binned_trees_of(model_));
    if (earlier == nullptr && objective_.kind == LossKind::pinball) find_baseline_quantiles();
  }

  Model run() {
    const Index first_round = tree_count(model_) / objective_.outputs;
    data_.context().begin_stage("Boosting", static_cast<int>(options_.max_iter - first_round));
    if (stops_early_) scale_loss(rows_->measure(FixedPoint{}));
    // An earlier model's last loss is measured again, on these rows.
    for (std::vector<double>* losses : {&model_.training_losses, &model_.validation_losses}) {
      losses->resize(stops_early_ && std::ssize(*losses) == first_round + 1 ? first_round : 0);
    }
    for (Index round = first_round; round < options_.max_iter || stops_early_; ++round) {
      const Measurements measured = rows_->measure(loss_);
      // A warm start takes at least one more round.
      if (stops_early_ && ((record_loss(measured) && round > first_round) || round >= options_.max_iter)) break;
      std::vector<Model> trees(objective_.outputs);
      rows_->for_each_output(objective_.outputs, [&](Index output, TreeBuilder& builder) {
        trees[output] = build_tree(builder, round, output, measured);
      });
      for (const Model& tree : trees) append(tree);
      data_.context().count_pass();
    }
    return std::move(model_);
  }

 private:
  Model empty_model() const {
    Model model{
        .loss = options_.loss, .baseline = baseline_of(objective_, targets_.means), .categories = options_.categories};
    model.categories.resize(data_.columns());
    BinEdges bins = choose_bins(data_, model.categories, options_.max_bins);
    model.edges = std::move(bins.edges);
    model.edge_starts = std::move(bins.starts);
    model.category_bins = std::move(bins.category_bins);
    return model;
  }

  /// Each is the quantile in a tree of one leaf. A second search, among the residuals, finds the digits that a key
  /// lacks.
  void find_baseline_quantiles() {
    for (int search = 0; search < 2; ++search) {
      rows_->for_each_output(objective_.outputs, [&](Index output, TreeBuilder& builder) {
        GrowingTree grown(options_, layout_, {.categories = model_.categories}, {});
        builder.grow(grown, {.output = output});
        GrowingTree::Finished tree = grown.finished();
        set_quantiles(builder, grown, objective_.quantiles[output], targets_.weights, tree);
        model_.baseline[output] += tree.nodes[0].value;
      });
      rows_->reset(model_.baseline, {});
    }
  }

  void scale_loss(const Measurements& measured) {
    loss_ = FixedPoint::for_sum(data_.rows() * objective_.outputs, loss_headroom * value_of(measured.largest_loss));
  }

  /// Returns whether none of the latest rounds has improved on the loss before them.
  bool record_loss(const Measurements& measured) {
    const double factor = loss_factor(options_, objective_);
    model_.training_losses.push_back(factor * loss_->value_of(measured.losses[0]) / targets_.training_weight);
    const bool validates = targets_.validation_weight > 0;
    if (validates)
      model_.validation_losses.push_back(factor * loss_->value_of(measured.losses[1]) / targets_.validation_weight);
    scale_loss(measured);
    const std::span<const double> losses = validates ? model_.validation_losses : model_.training_losses;
    if (std::ssize(losses) <= options_.n_iter_no_change) return false;
    const auto latest = losses.last(options_.n_iter_no_change + 1);
    return std::ranges::min(latest.subspan(1)) >= latest.front() - options_.tol;
  }

  Model build_tree(TreeBuilder& builder, Index round, Index output, const Measurements& measured) const {
    const Index number = round * objective_.outputs + output;
    const double largest_gradient = value_of(measured.largest_gradients[output]);
    const double largest_hessian = value_of(measured.largest_hessians[output]);
    if (!std::isfinite(largest_gradient + largest_hessian))
      throw InputError("The fit has diverged. Lower learning_rate.");
    const Quantiser quantiser{output,
                              scale_for(largest_gradient, gradient_levels),
                              scale_for(largest_hessian, hessian_levels),
                              rounding_noise.branch(number),
                              stream_of(options_, Draws::rows).branch(round),
                              options_.subsample};
    const double mean_weight =
        (targets_.training_weight + targets_.validation_weight) / static_cast<double>(data_.rows());
    const SplitRules rules{.l2 = std::min(options_.l2_regularization * quantiser.hessian_scale, max_value),
                           .least_hessian = std::max(least_hessian * mean_weight * quantiser.hessian_scale, 1.0),
                           .least_rows = static_cast<double>(options_.min_samples_leaf),
                           .categories = model_.categories,
                           .monotonic = options_.monotonic};
    GrowingTree grown(options_, layout_, rules, stream_of(options_, Draws::columns).branch(number));
    builder.grow(grown, quantiser);
    GrowingTree::Finished tree = grown.finished();
    const double unit = quantiser.gradient_scale > 0 ? quantiser.hessian_scale / quantiser.gradient_scale : 0;
    if (objective_.kind == LossKind::pinball) {
      set_quantiles(builder, grown, objective_.quantiles[output], targets_.weights, tree);
    } else {
      set_newton_steps(grown, unit, objective_.kind == LossKind::squared ? HUGE_VAL : most_log_step, tree);
    }
    for (BinnedNode& node : tree.nodes) node.value *= options_.learning_rate;
    builder.add(tree);
    return nodes_of(grown, tree, quantiser.gradient_scale > 0 ? unit / quantiser.gradient_scale : 0);
  }

  void append(const Model& tree) {
    if (model_.columns.size() + tree.columns.size() > INT32_MAX)
      throw LimitError("An ensemble can have 2^31 nodes at most. Set max_leaf_nodes.");
    const auto extend = [&](auto... lists) {
      ((model_.*lists).insert((model_.*lists).end(), (tree.*lists).begin(), (tree.*lists).end()), ...);
    };
    extend(&Model::columns, &Model::left, &Model::left_bins, &Model::values, &Model::rows, &Model::gains);
    model_.tree_starts.push_back(std::ssize(model_.columns));
  }

  Dataset& data_;
  const Options& options_;
  bool stops_early_ = *options_.early_stopping;
  Objective objective_;
  TargetSummary targets_;
  Model model_;
  HistogramLayout layout_;
  std::unique_ptr<TrainingRows> rows_;
  std::optional<FixedPoint> loss_;
};

}  // namespace

Workload workload_of(const Options& options) {
  constexpr Index work_per_value = 8;
  return {std::clamp<Index>(options.max_iter, 3, INT32_MAX), work_per_value};
}

Model boost(Dataset& data, const Options& options, const Model* earlier) {
  if (earlier != nullptr) {
    check(*earlier);
    require_columns(data, std::ssize(earlier->categories));
  }
  data.context().begin_stage("Checking", 3);
  validate_input(data, any_finite);
  check_options(options, data.columns());
  Options settled = options;
  settled.early_stopping = options.early_stopping.value_or(data.rows() > most_rows_without_stopping);
  return Booster(data, settled, earlier).run();
}

std::vector<double> staged_losses(Dataset& data, const Options& options, const Model& model, Index first_round) {
  check(model);
  require_columns(data, std::ssize(model.categories));
  data.context().begin_stage("Scoring", 3);
  validate_input(data, any_finite);
  check_options(options, data.columns());
  Options settled = options;
  settled.early_stopping = false;
  const Objective objective = objective_of(settled);
  if (model.loss != options.loss || std::ssize(model.baseline) != objective.outputs)
    throw InputError("The model has another loss, or other classes or quantiles.");
  const double weight = summarise_targets(data, settled, objective).training_weight;
  const HistogramLayout layout = HistogramLayout::of(bins_of(model));
  data.encode({.bins = bins_of(model)});
  const std::unique_ptr<TrainingRows> rows = rows_by_passes(data, objective, layout);
  rows->reset(model.baseline, {});
  const std::vector<BinnedNode> nodes = binned_trees_of(model).nodes.items;
  std::vector<double> losses;
  for (Index tree = 0;; tree += objective.outputs) {
    if (tree >= first_round * objective.outputs) {
      const double largest = value_of(rows->measure(FixedPoint{}).largest_loss);
      const FixedPoint scale = FixedPoint::for_sum(data.rows() * objective.outputs, largest);
      losses.push_back(loss_factor(options, objective) * scale.value_of(rows->measure(scale).losses[0]) / weight);
    }
    if (tree == tree_count(model)) return losses;
    rows->for_each_output(objective.outputs, [&](Index output, TreeBuilder& builder) {
      const Index* starts = &model.tree_starts[tree + output];
      builder.add({{nodes.begin() + starts[0], nodes.begin() + starts[1]}, {}});
    });
  }
}

}  // namespace orefold::ensemble
