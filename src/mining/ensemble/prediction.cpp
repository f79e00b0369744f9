#include "mining/ensemble/prediction.hpp"

#include "engine/statistics/binning.hpp"
#include "engine/statistics/features.hpp"

namespace orefold::ensemble {
namespace {

/// A group's rows go down a tree together, so that their loads overlap. A batch shares each tree while it is cached.
constexpr Index group_rows = 16;
constexpr Index batch_rows = 4 * group_rows;

/// Adds one tree's values to the margins of a group, whose inputs are [source][row of the batch].
template <bool may_be_categorical>
void add_tree(const FlatEnsembleView& model, FlatTree tree, const double* inputs, double* margins) {
  std::array<Index, group_rows> at;
  at.fill(tree.root);
  const auto step = [&] {
    Index moved = 0;
#pragma GCC unroll 16
    for (Index row = 0; row < group_rows; ++row) {
      const Index next = model.next<may_be_categorical>(
          model.nodes[at[row]], [&](Index source) { return inputs[source * batch_rows + row]; });
      moved |= next ^ std::exchange(at[row], next);
    }
    return moved != 0;
  };
  for (Index depth = 0; depth < tree.least_depth; ++depth) step();
  while (step()) {
  }
  for (Index row = 0; row < group_rows; ++row) margins[row] += model.values[at[row]];
}

class PredictionStep final : public Step {
 public:
  explicit PredictionStep(const PredictionPass& pass)
      : pass_(pass), model_(pass.model.view(host_arrays)), sources_(2 * std::ssize(pass.model.used_columns)) {}

  Needs needs() const override {
    return {.worker_bytes = (sources_ + model_.outputs) * batch_rows * Index{sizeof(double)}};
  }

  void process(const Block& block, Reduction& /*reduction*/) override {
    block.visit([&]<class T>(const T* rows) {
      if (block.rows >= group_rows / 2) return predict_batches(block, rows);
      for (Index row = 0; row < block.rows; ++row) {
        const auto margin_of = [&](Index output) { return model_.margin(rows + row * block.columns, output); };
        write_prediction(model_, pass_.prediction, margin_of, block.output, row);
      }
    });
  }

 private:
  template <class T>
  void predict_batches(const Block& block, const T* rows) const {
    std::vector<double> inputs(sources_ * batch_rows);
    std::vector<double> margins(model_.outputs * batch_rows);
    for (Index first = 0; first < block.rows; first += batch_rows) {
      const Index count = std::min(batch_rows, block.rows - first);
      for (std::int32_t source = 0; source < sources_; ++source) {
        for (Index row = 0; row < count; ++row)
          inputs[source * batch_rows + row] = model_.input(rows + (first + row) * block.columns, source);
      }
      for (Index output = 0; output < model_.outputs; ++output)
        add_trees(output, count, inputs.data(), &margins[output * batch_rows]);
      for (Index row = 0; row < count; ++row) {
        write_prediction(
            model_, pass_.prediction, [&](Index output) { return margins[output * batch_rows + row]; }, block.output,
            first + row);
      }
    }
  }

  void add_trees(Index output, Index count, const double* inputs, double* margins) const {
    const auto add = model_.sets != nullptr ? add_tree<true> : add_tree<false>;
    std::fill_n(margins, batch_rows, model_.baseline[output]);
    for (Index tree = output; tree < model_.tree_count; tree += model_.outputs) {
      for (Index row = 0; row < count; row += group_rows) add(model_, model_.trees[tree], inputs + row, margins + row);
    }
  }

  const PredictionPass& pass_;
  FlatEnsembleView model_;
  Index sources_;
};

}  // namespace

std::unique_ptr<Step> cpu_step(const PredictionPass& pass, Shard& /*shard*/) {
  return std::make_unique<PredictionStep>(pass);
}

void PreparedMap::run(Dataset& data, Sink& sink) const {
  require_columns(data, columns);
  data.context().begin_stage("Predicting", 2);
  validate_input(data, any_finite, true);
  data.map(pass, sink);
}

PreparedMap prepare_prediction(const Model& model, PredictionKind prediction, Index rounds) {
  check(model);
  PredictionPass pass{FlatEnsemble::of(model, rounds), prediction};
  const Index width = pass.width();
  return {std::move(pass), std::ssize(model.categories), width};
}

}  // namespace orefold::ensemble
