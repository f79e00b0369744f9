#pragma once

// These are the passes that train an ensemble. What each does with a row is a functor here, as row_totals.hpp asks.
// In cpu_steps.cpp, the two that run in every round work on whole blocks instead.

#include "engine/row_totals.hpp"
#include "mining/ensemble/histogram_group.hpp"
#include "mining/ensemble/training_rows.hpp"

namespace orefold::ensemble {

/// Sums the weights, and each class's weight or the weighted targets. A first run finds the scales for a second.
struct TargetPass {
  static constexpr auto name = "ensemble.targets";
  enum Sum : std::uint8_t { training_weight, validation_weight, first_total };
  enum Maximum : std::uint8_t { largest_weight, largest_term, negated_least_target, maximum_count };

  Objective objective;
  Index totals = 1;
  FixedPoint weights{};
  FixedPoint terms{};

  struct Rows {
    ObjectiveView objective;
    FixedPoint weights;
    FixedPoint terms;

    template <class Out>
    OREFOLD_SHARED void operator()(const Block& block, Index row, Out& totals) const {
      const double weight = objective.weight(block, row);
      const double target = block.labels != nullptr ? 1 : block.targets[row];
      const bool is_held_out = objective.is_held_out(block.first_row + row);
      totals.add(is_held_out ? validation_weight : training_weight, weights(weight));
      totals.add(first_total + (block.labels != nullptr ? block.labels[row] : 0),
                 is_held_out ? 0 : terms(weight * target));
      totals.raise(largest_weight, magnitude_key(weight));
      totals.raise(largest_term, magnitude_key(weight * target));
      totals.raise(negated_least_target, -key_of(target));
    }
  };

  Rows rows(auto&& place, const Shard& /*shard*/) const { return {objective.view(place), weights, terms}; }
  Index sum_count() const { return first_total + totals; }
  static Index maximum_slots() { return maximum_count; }
  Reduction reduction(Index /*columns*/) const { return RowTotals::of_size(sum_count(), maximum_slots()); }
  static Index work_per_value() { return 2; }

  static void fields(auto& self, auto&& visit) {
    visit("objective", self.objective);
    visit("totals", self.totals);
    visit("weights", self.weights);
    visit("terms", self.terms);
  }
};

/// Brings a row's margins, which are row state, to the version of a pass.
struct MarginsView {
  enum class Action : std::uint8_t { read, add_trees, rebuild, report_stale };

  ObjectiveView objective;
  Action action;
  const double* baseline;
  const BinnedNode* nodes;
  const Index* roots;
  Index trees;

  OREFOLD_SHARED static std::int32_t leaf(const BinnedNode* root, const Block& block, Index row) {
    const auto* bins = static_cast<const std::uint8_t*>(block.values) + row * block.columns;
    return leaf_of(root, [bins](Index column) { return bins[column]; });
  }

  OREFOLD_SHARED double* of(const Block& block, Index row) const {
    return reinterpret_cast<double*>(block.state) + row * objective.state_size();
  }

  /// Returns false if the margins cannot be had, and then counts the row in the first sum.
  template <class Out>
  OREFOLD_SHARED bool update(const Block& block, Index row, Out& totals) const {
    if (action == Action::report_stale) totals.add(0, 1);
    if (action == Action::read || action == Action::report_stale) return action == Action::read;
    double* margins = of(block, row);
    for (Index output = 0; output < objective.outputs; ++output) {
      double margin = action == Action::rebuild ? baseline[output] : margins[output];
      for (Index tree = output; tree < trees; tree += objective.outputs)
        margin += nodes[roots[tree] + leaf(nodes + roots[tree], block, row)].value;
      margins[output] = margin;
    }
    if (objective.kind == LossKind::multinomial)
      log_sum_exp<1>(margins, 1, objective.outputs, margins + objective.outputs);
    return true;
  }

  OREFOLD_SHARED Term term(const Block& block, Index row, Index output) const {
    const double* margins = of(block, row);
    return term_of(objective.kind, static_cast<double>(output), margins[output], margins[objective.state_size() - 1],
                   ObjectiveView::response(block, row), objective.weight(block, row), objective.quantile(output));
  }
};

/// Says which margins a pass works at. To keep passes short, it usually has only the trees since an earlier version. A
/// shard that lacks that version reports so, and the driver then sends the whole model.
struct Margins {
  Objective objective{};
  Index version = 0;
  Index earlier_version = -1;  ///< It is -1 if the trees are the whole model.
  std::vector<double> baseline{};
  BinnedTrees trees{};

  RowStateUse use() const {
    return {"margins", objective.view(host_arrays).state_size() * Index{sizeof(double)}, version};
  }

  MarginsView view(auto&& place, const Shard& shard) const {
    using enum MarginsView::Action;
    const std::optional<Index> found = shard.row_state_version(use());
    const auto action = found == version           ? read
                        : earlier_version < 0      ? rebuild
                        : found == earlier_version ? add_trees
                                                   : report_stale;
    return {objective.view(place),  action, place(baseline), place(trees.nodes.items), place(trees.roots),
            std::ssize(trees.roots)};
  }

  static void fields(auto& self, auto&& visit) {
    visit("objective", self.objective);
    visit("version", self.version);
    visit("earlier_version", self.earlier_version);
    visit("baseline", self.baseline);
    visit("trees", self.trees);
  }
};

/// Holds the members that the passes over binned rows share. Their first sum counts the rows with stale margins.
struct MarginPass {
  static constexpr std::array layouts{FeatureLayout::binned};

  Margins margins{};

  RowStateUse row_state() const { return margins.use(); }
  static Index work_per_value() { return 16; }
};

/// Takes the Measurements. Its maxima are the largest loss, and then each output's largest gradient and Hessian.
struct MeasuringPass : MarginPass {
  static constexpr auto name = "ensemble.measuring";

  bool measures_loss = false;
  FixedPoint loss{};

  struct Rows {
    MarginsView margins;
    bool measures_loss;
    FixedPoint loss;

    template <class Out>
    OREFOLD_SHARED void operator()(const Block& block, Index row, Out& totals) const {
      if (!margins.update(block, row, totals)) return;
      for (Index output = 0; output < margins.objective.outputs; ++output) {
        const Term term = margins.term(block, row, output);
        const Derivatives derivatives = derivatives_of(margins.objective.kind, term);
        totals.raise(1 + 2 * output, magnitude_key(derivatives.gradient));
        totals.raise(2 + 2 * output, magnitude_key(derivatives.hessian));
        if (!measures_loss) continue;
        const double own = loss_of(margins.objective.kind, term);
        const bool is_held_out = margins.objective.is_held_out(block.first_row + row);
        totals.raise(0, magnitude_key(own));
        totals.add(1, is_held_out ? 0 : loss(own));
        totals.add(2, is_held_out ? loss(own) : 0);
      }
    }
  };

  Rows rows(auto&& place, const Shard& shard) const { return {margins.view(place, shard), measures_loss, loss}; }
  static Index sum_count() { return 3; }
  Index maximum_slots() const { return 1 + 2 * margins.objective.outputs; }
  Reduction reduction(Index /*columns*/) const { return RowTotals::of_size(sum_count(), maximum_slots()); }

  static void fields(auto& self, auto&& visit) {
    visit("margins", self.margins);
    visit("measures_loss", self.measures_loss);
    visit("loss", self.loss);
  }
};

/// Answers a DigitQuery, in the sums after the first.
struct DigitPass : MarginPass {
  static constexpr auto name = "ensemble.digits";

  Quantiser quantiser{};
  Structs<BinnedNode> tree{};
  DigitQuery query{};

  struct Rows {
    MarginsView margins;
    Quantiser quantiser;
    const BinnedNode* tree;
    const std::uint32_t* prefixes;
    int known_digits;
    FixedPoint weights;

    template <class Out>
    OREFOLD_SHARED void operator()(const Block& block, Index row, Out& totals) const {
      if (!margins.update(block, row, totals)) return;
      const Term term = margins.term(block, row, quantiser.output);
      if (!quantiser.takes(margins.objective, block.first_row + row, term.weight)) return;
      const Index leaf = MarginsView::leaf(tree, block, row);
      const Index digit = next_digit(residual_key(term.target - term.margin), known_digits, prefixes[leaf]);
      if (digit >= 0) totals.add(1 + leaf * digit_values + digit, weights(term.weight));
    }
  };

  Rows rows(auto&& place, const Shard& shard) const {
    return {margins.view(place, shard), quantiser,          place(tree.items),
            place(query.prefixes),      query.known_digits, query.weights};
  }
  Index sum_count() const { return 1 + std::ssize(tree.items) * digit_values; }
  static Index maximum_slots() { return 1; }
  Reduction reduction(Index /*columns*/) const { return RowTotals::of_size(sum_count(), maximum_slots()); }

  static void fields(auto& self, auto&& visit) {
    visit("margins", self.margins);
    visit("quantiser", self.quantiser);
    visit("tree", self.tree);
    visit("query", self.query);
  }
};

/// Builds the histograms of some leaves of a growing tree. For the root, its second sum is of the squared gradients.
struct HistogramPass : MarginPass {
  static constexpr auto name = "ensemble.histograms";

  Quantiser quantiser{};
  Structs<BinnedNode> tree{};
  std::vector<std::int32_t> slots{};  ///< It has the position of each node's histogram, or -1.
  Index slot_count = 0;
  HistogramLayout layout{};

  struct Rows {
    MarginsView margins;
    Quantiser quantiser;
    const BinnedNode* tree;
    const std::int32_t* slots;

    /// Returns the slot that the row belongs to, or -1. For a slot, it also sets `quantised`.
    template <class Out>
    OREFOLD_SHARED std::int32_t operator()(const Block& block, Index row, Out& totals, QuantisedRow& quantised) const {
      if (!margins.update(block, row, totals)) return -1;
      const std::int32_t slot = slots[MarginsView::leaf(tree, block, row)];
      if (slot < 0) return -1;
      const Term term = margins.term(block, row, quantiser.output);
      if (!quantiser.takes(margins.objective, block.first_row + row, term.weight)) return -1;
      quantised = quantiser.quantised(derivatives_of(margins.objective.kind, term), block.first_row + row,
                                      static_cast<std::uint32_t>(row));
      if (tree->column < 0) totals.add(1, Index{quantised.gradient} * quantised.gradient);
      return slot;
    }
  };

  Rows rows(auto&& place, const Shard& shard) const {
    return {margins.view(place, shard), quantiser, place(tree.items), place(slots)};
  }
  static Index sum_count() { return 2; }
  static Index maximum_slots() { return 1; }
  static HistogramGroup& histograms(const Reduction& reduction) { return reduction.get<HistogramGroup>(2); }

  Reduction reduction(Index /*columns*/) const {
    Reduction all = RowTotals::of_size(sum_count(), maximum_slots());
    all.add(HistogramGroup(layout, slot_count));
    return all;
  }

  static void fields(auto& self, auto&& visit) {
    visit("margins", self.margins);
    visit("quantiser", self.quantiser);
    visit("tree", self.tree);
    visit("slots", self.slots);
    visit("slot_count", self.slot_count);
    visit("layout", self.layout);
  }
};

std::unique_ptr<Step> cpu_step(const TargetPass& pass, Shard& shard);
std::unique_ptr<Step> cpu_step(const MeasuringPass& pass, Shard& shard);
std::unique_ptr<Step> cpu_step(const DigitPass& pass, Shard& shard);
std::unique_ptr<Step> cpu_step(const HistogramPass& pass, Shard& shard);

std::unique_ptr<Step> cuda_step(const TargetPass& pass, Shard& shard);
std::unique_ptr<Step> cuda_step(const MeasuringPass& pass, Shard& shard);
std::unique_ptr<Step> cuda_step(const DigitPass& pass, Shard& shard);
std::unique_ptr<Step> cuda_step(const HistogramPass& pass, Shard& shard);

}  // namespace orefold::ensemble
