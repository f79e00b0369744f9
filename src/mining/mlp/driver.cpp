#include "mining/mlp/driver.hpp"

#include <algorithm>
#include <array>

#include "core/require.hpp"
#include "data/entry_source.hpp"
#include "engine/statistics/features.hpp"

namespace orefold::mlp {
namespace {

void check_options(const Options& options) {
  constexpr double below_one = 1 - 0x1p-53;
  require_within("alpha", options.alpha, 0, max_value);
  require_within("max_iter", options.max_iter, 1, INT64_MAX);
  require_within("tol", options.tol, 0, HUGE_VAL);
  require_within("max_fun", options.max_fun, 1, INT64_MAX);
  require_within("batch_size", options.batch_size, 1, INT64_MAX);
  require_within("learning_rate_init", options.learning_rate_init, __DBL_MIN__, max_value);
  require_within("power_t", options.power_t, 0, HUGE_VAL);
  require_within("momentum", options.momentum, 0, 1);
  require_within("beta_1", options.beta_1, 0, below_one);
  require_within("beta_2", options.beta_2, 0, below_one);
  require_within("epsilon", options.epsilon, __FLT_MIN__, max_value);
  require_within("n_iter_no_change", options.n_iter_no_change, 1, INT64_MAX);
  require_within("validation_fraction", options.validation_fraction, 0, below_one);
}

NetworkShape shape_for(const Dataset& data, const Model& model) {
  return NetworkShape::of(model.design, data.width(), data.type(), data.is_sparse());
}

NetworkShape shape_for(const Schema& schema, const Model& model) {
  const bool is_sparse = schema.layout == FeatureLayout::sparse;
  return NetworkShape::of(model.design, is_sparse ? schema.sparse_width : schema.columns, Scalar::float32, is_sparse);
}

RecordPass records_for(const Dataset& data, const Model& model, const ValueRange& value_range) {
  return {shape_for(data, model), std::ldexp(1, 1 - value_range.weights.high)};
}

ValueRange start(Dataset& data, const FeatureOptions& features, Model& model) {
  LearntFeatures learnt = learn_features(data, features, false);
  model.columns = data.raw_width();
  model.features = std::move(learnt.features);
  model.history = {};
  return learnt.value_range;
}

ValueRange resume(Dataset& data, const Model& model, bool widens = false) {
  check(model);
  return apply_features(data, model.columns, model.features, false,
                        widens || model.parameters.type() == Scalar::float64);
}

}  // namespace

Workload training_workload(const Model& model, const Options& options, const Schema& schema) {
  const NetworkShape shape = shape_for(schema, model);
  const bool has_batches = options.solver != Solver::lbfgs;
  // Each step updates all the weights, which for sparse rows is most of the work.
  const Index update_work = has_batches ? 4 * shape.sparse_weights() / std::max<Index>(options.batch_size, 1) : 0;
  // A GPU takes as long over a small step as a core does.
  if (has_batches && options.batch_size < (Index{1} << 22) / (shape.row_work() + update_work)) return {1, 1};
  return {std::min<Index>(options.max_iter, 20), 3 * (shape.work_per_value() + update_work)};
}

Workload prediction_workload(const Model& model, const Schema& schema) {
  if (schema.layout == FeatureLayout::sparse) return {1, shape_for(schema, model).work_per_value()};
  return {1, 1 + model.parameters.size() / std::max<Index>(model.columns, 1)};
}

Model train(Dataset& data, Model model, const Options& options, const FeatureOptions& features) {
  check_options(options);
  if (data.is_distributed() && options.solver != Solver::lbfgs) {
    throw InputError("Adam and SGD take their steps in one process. On several ranks or workers, use solver='lbfgs'.");
  }
  const bool is_new = model.parameters.size() == 0;
  const ValueRange value_range = is_new ? start(data, features, model) : resume(data, model);
  const RecordPass records = records_for(data, model, value_range);
  // This covers the model with its moments, and a copy.
  const Reservation held = data.context().budget(host).reserve(records.shape.parameters() * 40, "the network");
  if (is_new) model.parameters = records.shape.initial_parameters(RandomStream{model.seed}.branch(0));
  model.iterations = 0;
  model.has_converged = false;
  const std::array reordered{&model.parameters, &model.history.moments};
  for (Numbers* numbers : reordered) *numbers = records.shape.from_model(*numbers);
  (options.solver == Solver::lbfgs ? train_lbfgs : train_minibatch)(data, records, options, model);
  for (Numbers* numbers : reordered) *numbers = records.shape.to_model(*numbers);
  return model;
}

LossAndGradient loss_and_gradient(Dataset& data, const Model& model, double alpha) {
  const ValueRange value_range = resume(data, model);
  const RecordPass records = records_for(data, model, value_range);
  auto [loss, gradient] =
      loss_and_gradient_at(data, records, alpha, records.shape.from_model(model.parameters).doubles());
  return {loss, records.shape.to_model(Numbers(std::move(gradient))).doubles()};
}

void check(const Model& model) {
  require_within("The model's number of columns", model.columns, 1, max_sparse_columns);
  const NetworkShape shape =
      NetworkShape::of(model.design, feature_count(model.features.categories, model.columns), Scalar::float64);
  const History& history = model.history;
  require_within("The start of the model's run", history.run_start, 0, std::ssize(history.losses));
  for (const Index count : {history.steps, history.rows_seen, history.stalled_epochs, history.slowdowns}) {
    require_within("Each count in the model's history", count, 0, INT64_MAX / 2);
  }
  if (model.parameters.size() == shape.parameters() && are_within(model.parameters, __DBL_MAX__)) return;
  throw InputError("The model's weights must be finite, and fit its layers.");
}

PredictPass prepare_prediction(Dataset& data, const Model& model, SweepGoal goal, bool widens) {
  resume(data, model, widens);
  data.context().begin_stage("Predicting", 1);
  NetworkShape shape = shape_for(data, model);
  // A few rows read their weights where they lie, as transposing all of them would take longer. The bits are the same.
  constexpr Index inputs_per_row = 256;
  shape.is_transposed = shape.is_sparse && data.rows() > shape.inputs / inputs_per_row;
  return {shape, {shape.from_model(model.parameters)}, goal};
}

}  // namespace orefold::mlp
