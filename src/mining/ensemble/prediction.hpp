#pragma once

#include "engine/open_data.hpp"
#include "engine/shard.hpp"
#include "mining/ensemble/flat_ensemble.hpp"

namespace orefold::ensemble {

/// Chooses what a PredictionPass writes for each row.
enum class PredictionKind : std::uint8_t {
  margins,            ///< A row gets a double for each output.
  response,           ///< A row gets a double for each class or quantile, or its one predicted value.
  label,              ///< A row gets its most probable class, as an int32.
  integers,           ///< A row gets each margin as an int32.
  margins_and_truth,  ///< A row gets its margins, and then its own label or targets, as doubles.
};

/// Returns the number of values that a row gets.
OREFOLD_SHARED Index width_of(PredictionKind prediction, LossKind kind, Index outputs, Index truth_width) {
  if (prediction == PredictionKind::label) return 1;
  if (prediction == PredictionKind::margins_and_truth) return outputs + truth_width;
  return prediction == PredictionKind::response && kind == LossKind::binomial ? 2 : outputs;
}

/// Turns a row's margins into its response. Quantiles are sorted, so that they never cross (Chernozhukov, Fernández-Val
/// and Galichon, 2010). That keeps them monotonic in any column in which they all are.
OREFOLD_SHARED void apply_link(LossKind kind, Index outputs, double* values) {
  if (kind == LossKind::poisson || kind == LossKind::gamma) values[0] = bounded_exp(values[0]);
  if (kind == LossKind::binomial) {
    values[1] = sigmoid(values[0]);
    values[0] = sigmoid(-values[0]);
  }
  if (kind == LossKind::multinomial) {
    double normaliser = 0;
    double total = 0;
    log_sum_exp<1>(values, 1, outputs, &normaliser);
    for (Index output = 0; output < outputs; ++output)
      total += values[output] = bounded_exp(values[output] - normaliser);
    for (Index output = 0; output < outputs; ++output) values[output] /= total;
  }
  for (Index sorted = 1; sorted < outputs && kind == LossKind::pinball; ++sorted) {
    const double value = values[sorted];
    Index at = sorted;
    for (; at > 0 && values[at - 1] > value; --at) values[at] = values[at - 1];
    values[at] = value;
  }
}

/// Writes the prediction for one of a block's rows. `margin_of(output)` gives the row's margins.
template <class MarginOf>
OREFOLD_SHARED void write_prediction(const FlatEnsembleView& model, PredictionKind prediction, MarginOf margin_of,
                                     const Block& block, Index row) {
  const Index first = row * width_of(prediction, model.kind, model.outputs, model.truth_width);
  auto* integers = reinterpret_cast<std::int32_t*>(block.output);
  if (prediction == PredictionKind::integers) {
    for (Index output = 0; output < model.outputs; ++output)
      integers[first + output] = static_cast<std::int32_t>(margin_of(output));
    return;
  }
  if (prediction != PredictionKind::label) {
    double* values = reinterpret_cast<double*>(block.output) + first;
    for (Index output = 0; output < model.outputs; ++output) values[output] = margin_of(output);
    if (prediction == PredictionKind::response) apply_link(model.kind, model.outputs, values);
    for (Index at = 0; prediction == PredictionKind::margins_and_truth && at < model.truth_width; ++at)
      values[model.outputs + at] = ObjectiveView::response(block, row * model.truth_width + at);
    return;
  }
  double best = margin_of(0);
  Label label = model.kind == LossKind::binomial && best > 0 ? 1 : 0;
  for (Label output = 1; output < model.outputs; ++output) {
    const double margin = margin_of(output);
    label = margin > best ? output : label;
    best = margin > best ? margin : best;
  }
  integers[row] = label;
}

/// Maps each row to its prediction.
struct PredictionPass {
  static constexpr auto name = "ensemble.prediction";
  static constexpr std::array layouts{FeatureLayout::dense, FeatureLayout::sparse};

  FlatEnsemble model;
  PredictionKind prediction = PredictionKind::response;

  Index width() const { return width_of(prediction, model.kind, model.outputs(), model.truth_width); }
  Scalar type() const {
    const bool is_whole = prediction == PredictionKind::label || prediction == PredictionKind::integers;
    return is_whole ? Scalar::int32 : Scalar::float64;
  }
  Index output_bytes() const { return width() * size_of(type()); }
  static Reduction reduction(Index /*columns*/) { return {}; }
  Index work_per_value() const { return 4 + 64 * std::ssize(model.trees.items) / std::ssize(model.categories); }

  static void fields(auto& self, auto&& visit) {
    visit("model", self.model);
    visit("prediction", self.prediction);
  }
};

std::unique_ptr<Step> cpu_step(const PredictionPass& pass, Shard& shard);
std::unique_ptr<Step> cuda_step(const PredictionPass& pass, Shard& shard);

/// Holds a pass that is ready to map the rows of a model with this many columns.
struct PreparedMap {
  Pass pass;
  Index columns;
  Index width;  ///< A row gets this many values, of this type.
  Scalar type;

  Workload workload() const { return {1, pass.work_per_value()}; }
  void run(Dataset& data, Sink& sink) const;
};

PreparedMap prepare(FlatEnsemble model, PredictionKind prediction);

/// Runs a map for a caller in C++. `T` must be its type.
template <class T>
std::vector<T> mapped(const PreparedMap& map, Data& data) {
  return detail::OpenData::call(data, [&](const detail::OpenData::Call& call) {
    const auto dataset = call.own_dataset(map.workload());
    return call.collect<T>(*dataset, map.width, [&](Sink& sink) { map.run(*dataset, sink); });
  });
}

/// Applies a PredictionPass that writes doubles to one row, on the calling thread and without allocating.
void predict_row(const PreparedMap& map, std::span<const double> row, std::span<double> prediction);

/// Checks the model, and prepares the predictions of its first `rounds` rounds.
PreparedMap prepare_prediction(const Model& model, PredictionKind prediction, Index rounds = Options::unlimited);

}  // namespace orefold::ensemble
