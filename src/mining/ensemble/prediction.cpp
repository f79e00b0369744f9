#include "mining/ensemble/prediction.hpp"

#include "core/message.hpp"
#include "engine/statistics/binning.hpp"
#include "engine/statistics/features.hpp"
#include "kernels/vectorised.hpp"
#include "orefold/error.hpp"

namespace orefold::ensemble {
namespace {

/// A group's rows go down a tree together, so that their loads overlap.
constexpr Index group_rows = FlatNode::source_step;

using GroupNodes = std::array<std::uint32_t, group_rows>;

/// Returns the leaves of a group, whose inputs are [source][row].
template <bool may_be_categorical>
GroupNodes leaves_of(const FlatEnsembleView& model, FlatTree tree, const InputKey* inputs) {
  const FlatNode* nodes = model.nodes;
  GroupNodes at;
  at.fill(tree.root);
  const auto step = [&] {
    InputKey common = ~InputKey{0};
#pragma GCC unroll 8
    for (Index row = 0; row < group_rows; ++row) {
      at[row] = model.next<may_be_categorical>(nodes[at[row]], [&](Index source) { return inputs[source + row]; });
      common &= nodes[at[row]].threshold;
    }
    return common < FlatNode::leaf_bits;
  };
  // In a shallow tree, asking whether all the rows are at leaves costs more than it saves.
  Index depth = 0;
  for (const Index sure = tree.most_depth <= 8 ? tree.most_depth : tree.least_depth; depth < sure; ++depth) step();
  while (depth++ < tree.most_depth && step()) {
  }
  return at;
}

/// Takes a batch of rows through one tree after another, so that they share each while it is cached.
class PredictionStep final : public Step {
 public:
  PredictionStep(const PredictionPass& pass, const Shard& shard)
      : pass_(pass),
        set_(shard.context().instruction_set()),
        model_(pass.model.view(host_arrays)),
        sources_(2 * std::ssize(pass.model.used_columns)) {
    // A small tree stays in the first cache beside a short batch. A large one needs many rows to repay its loading.
    constexpr Index most_bytes = Index{8} << 20;
    const Index nodes = std::ssize(pass.model.nodes.items) / std::max<Index>(model_.tree_count, 1);
    if (nodes < 2048 || model_.tree_count == 1) return;
    const Index threads = shard.context().threads();
    const Index bytes = std::min(most_bytes, shard.budget().available() / 8 / threads);
    const Index rows = std::min(
        {nodes / 2, bytes / row_bytes(), shard.known_rows().value_or(INT64_MAX) / threads / 2, shard.longest_block()});
    block_rows_ = batch_rows_ = std::max(round_up(rows, group_rows), batch_rows_);
  }

  Needs needs() const override { return {.block_rows = block_rows_, .worker_bytes = batch_rows_ * row_bytes()}; }

  void process(const Block& block, Reduction& /*reduction*/) override {
    block.visit([&]<class T>(const T* rows) {
      if (block.rows >= group_rows / 2) return predict_batches(block, rows);
      for (Index row = 0; row < block.rows; ++row) {
        write_prediction(model_, pass_.prediction, row_margins<1>(model_, block, row, model_.inputs_of<T>(block, row)),
                         block, row);
      }
    });
  }

 private:
  /// Holds the inputs of some rows as [group][source][row], and their sums as [output][row].
  struct Batch {
    Index first;
    Index rows;  // It is a whole number of groups.
    std::vector<InputKey> inputs;
    std::vector<double> sums;
    std::vector<double> voters;
  };

  Index row_bytes() const { return (sources_ + model_.outputs + 1) * 8; }

  template <class T>
  void predict_batches(const Block& block, const T* rows) const {
    const Index most = std::min(batch_rows_, round_up(block.rows, group_rows));
    Batch batch{0, most, std::vector<InputKey>(sources_ * most), std::vector<double>(model_.outputs * most), {}};
    for (Index first = 0; first < block.rows; first += most) {
      const Index count = std::min(most, block.rows - first);
      batch.first = first;
      batch.rows = round_up(count, group_rows);
      vectorised(set_, [&] {
        for (Index group = 0; group < count; group += group_rows)
          set_inputs(rows + (first + group) * block.columns, std::min(group_rows, count - group), block.columns,
                     &batch.inputs[group * sources_]);
      });
      model_.sets != nullptr ? add_trees<true>(block, batch) : add_trees<false>(block, batch);
      for (Index row = 0; row < count; ++row) {
        const auto margin_of = [&](Index output) {
          const double sum = batch.sums[output * batch.rows + row];
          return model_.is_mean ? mean_of(sum, batch.voters[row]) : sum;
        };
        write_prediction(model_, pass_.prediction, margin_of, block, first + row);
      }
    }
  }

  /// A group that is short repeats its last row.
  template <class T>
  void set_inputs(const T* first, Index count, Index columns, InputKey* inputs) const {
    std::array<const T*, group_rows> rows;
    for (Index row = 0; row < group_rows; ++row) rows[row] = first + std::min(row, count - 1) * columns;
    for (std::int32_t source = 0, sources = static_cast<std::int32_t>(sources_); source < sources; source += 2) {
      const Index column = model_.used_columns[source / 2];
      InputKey* out = inputs + source * group_rows;
      if (model_.categories[column] > 0) {
        for (Index row = 0; row < group_rows; ++row) out[row] = model_.input(rows[row], source * FlatNode::source_step);
        continue;
      }
      std::array<T, group_rows> values;
      for (Index row = 0; row < group_rows; ++row) values[row] = rows[row][column];
#pragma GCC unroll 1
      for (Index row = 0; row < group_rows; ++row) {
        out[row] = number_input(values[row], false);
        out[group_rows + row] = number_input(values[row], true);
      }
    }
  }

  template <bool may_be_categorical>
  void add_trees(const Block& block, Batch& batch) const {
    const FlatEnsembleView model = model_;
    const Index rows = batch.rows;
    for (Index output = 0; output < model.outputs; ++output)
      std::fill_n(&batch.sums[output * rows], rows, model.baseline[output]);
    batch.voters.assign(rows, static_cast<double>(model.tree_count));
    for (Index tree = 0; tree < model.tree_count; ++tree) {
      double* sums = &batch.sums[tree % model.tree_step() * rows];
      for (Index group = 0; group < rows; group += group_rows) {
        const GroupNodes leaves =
            leaves_of<may_be_categorical>(model, model.trees[tree], &batch.inputs[group * sources_]);
        if (model.leaf_width == 1 && model.bootstraps == nullptr) {
          for (Index row = 0; row < group_rows; ++row) sums[group + row] += *model.values_of(model.nodes[leaves[row]]);
          continue;
        }
        for (Index row = group; const std::uint32_t leaf : leaves) {
          const double votes = model.votes(tree, block, std::min(batch.first + row, block.rows - 1)) ? 1 : 0;
          const double* values = model.values_of(model.nodes[leaf]);
          for (Index output = 0; output < model.leaf_width; ++output)
            sums[output * rows + row] += votes * values[output];
          batch.voters[row++] -= 1 - votes;
        }
      }
    }
  }

  const PredictionPass& pass_;
  InstructionSet set_;
  FlatEnsembleView model_;
  Index sources_;
  Index batch_rows_ = 64;
  Index block_rows_ = 0;
};

/// Spreads each sparse row's entries over the inputs of a row of zeros, and takes them back afterwards.
class SparsePredictionStep final : public Step {
 public:
  SparsePredictionStep(const PredictionPass& pass, const Shard& shard)
      : prediction_(pass.prediction),
        model_(pass.model.view(host_arrays)),
        positions_(pass.model.categories.size(), -1),
        of_zeros_(model_.used_count),
        of_workers_(shard.context().threads()) {
    for (std::int32_t position = 0; const std::int32_t column : pass.model.used_columns)
      positions_[column] = position++;
    model_.stage(SparseFeatures{}, of_zeros_.data(), 1);
  }

  Needs needs() const override {
    return {.worker_bytes = model_.used_count * Index{sizeof(InputKey)}, .may_be_slow = true};
  }

  void process(const Block& block, Reduction& /*reduction*/) override {
    std::vector<InputKey>& inputs = of_workers_[block.worker];
    if (inputs.empty()) inputs = of_zeros_;
    std::vector<double> sums;
    for (Index row = 0; row < block.rows; ++row) {
      const SparseRow own = row_of(block.entries, row);
      for (Index at = 0; at < own.size; ++at) {
        if (const Index position = positions_[own.columns[at]]; position >= 0)
          inputs[position] = model_.input_of_value(own.values[at], own.columns[at], 0);
      }
      sums.assign(model_.baseline, model_.baseline + model_.outputs);
      const double voters = model_.tree_count > 1 ? add_trees<group_rows>(block, row, inputs.data(), sums)
                                                  : add_trees<1>(block, row, inputs.data(), sums);
      const auto margin_of = [&](Index output) {
        return model_.is_mean ? mean_of(sums[output], voters) : sums[output];
      };
      write_prediction(model_, prediction_, margin_of, block, row);
      for (const std::int32_t column : block.entries[row]) {
        if (const Index position = positions_[column]; position >= 0) inputs[position] = of_zeros_[position];
      }
    }
  }

 private:
  /// Takes a row down so many trees at a time, once for all the outputs. It returns the number of trees that vote.
  template <Index together>
  double add_trees(const Block& block, Index row, const InputKey* inputs, std::span<double> sums) const {
    double voters = 0;
    for (Index first = 0; first < model_.tree_count; first += together) {
      const Index count = std::min(together, model_.tree_count - first);
      FlatNode reached[together];
      for (Index at = 0; at < together; ++at) reached[at] = model_.nodes[model_.trees[first + at % count].root];
      model_.descend(reached, [inputs](std::int32_t source) { return inputs[FlatNode::position_of(source)]; });
      for (Index at = 0; at < count; ++at) {
        if (!model_.votes(first + at, block, row)) continue;
        const double* values = model_.values_of(reached[at]);
        double* own = &sums[(first + at) % model_.tree_step()];
        for (Index output = 0; output < model_.leaf_width; ++output) own[output] += values[output];
        ++voters;
      }
    }
    return voters;
  }

  PredictionKind prediction_;
  FlatEnsembleView model_;
  std::vector<std::int32_t> positions_;  // It has each column's position among those in use, or -1.
  std::vector<InputKey> of_zeros_;
  std::vector<std::vector<InputKey>> of_workers_;
};

}  // namespace

std::unique_ptr<Step> cpu_step(const PredictionPass& pass, Shard& shard) {
  if (shard.is_sparse()) return std::make_unique<SparsePredictionStep>(pass, shard);
  return std::make_unique<PredictionStep>(pass, shard);
}

void PreparedMap::run(Dataset& data, Sink& sink) const {
  require_columns(data, columns);
  data.context().begin_stage("Predicting", 2);
  validate_input(data, any_finite, true);
  data.map(pass, sink);
}

PreparedMap prepare(FlatEnsemble model, PredictionKind prediction) {
  PredictionPass pass{std::move(model), prediction};
  const Index columns = std::ssize(pass.model.categories);
  const Index width = pass.width();
  const Scalar type = pass.type();
  return {std::move(pass), columns, width, type};
}

void predict_row(const PreparedMap& map, std::span<const double> row, std::span<double> prediction) {
  if (std::ssize(row) != map.columns || std::ssize(prediction) != map.width)
    throw InputError(message("The model takes rows of ", map.columns, " values, and predicts ", map.width, "."));
  if (std::ranges::any_of(row, [](double value) { return std::isinf(value); }))
    throw InputError("The row has an infinite value.");
  const auto& pass = map.pass.as<PredictionPass>();
  const FlatEnsembleView model = pass.model.view(host_arrays);
  const Block block{.rows = 1,
                    .columns = map.columns,
                    .values = row.data(),
                    .output = reinterpret_cast<std::byte*>(prediction.data())};
  write_prediction(model, pass.prediction, row_margins<1>(model, block, 0, model.inputs_of<double>(block, 0)), block,
                   0);
}

PreparedMap prepare_prediction(const Model& model, PredictionKind prediction, Index rounds) {
  check(model);
  return prepare(FlatEnsemble::of(model, rounds), prediction);
}

}  // namespace orefold::ensemble
