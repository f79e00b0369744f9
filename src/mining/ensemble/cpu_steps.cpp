#include <numeric>

#include "kernels/partition.hpp"
#include "mining/ensemble/passes.hpp"
#include "mining/ensemble/term_columns.hpp"

namespace orefold::ensemble {
namespace {

std::vector<std::uint32_t> every_row(const Block& block) {
  std::vector<std::uint32_t> rows(block.rows);
  std::iota(rows.begin(), rows.end(), 0);
  return rows;
}

/// Calls `visit(leaf, rows)` for each leaf that has some of a block's rows. It enters only the
/// nodes that `is_wanted`. Dividing all of a node's rows at once needs no branch on their bins.
template <class IsWanted, class Visit>
void visit_leaves(const BinnedNode* nodes, const Block& block, const IsWanted& is_wanted, const Visit& visit) {
  std::vector<std::uint32_t> all = every_row(block);
  std::vector<std::uint32_t> right(block.rows);
  std::vector<std::pair<Index, std::span<std::uint32_t>>> pending{{0, all}};
  while (!pending.empty()) {
    const auto [node, rows] = pending.back();
    pending.pop_back();
    if (rows.empty() || !is_wanted(node)) continue;
    const BinnedNode own = nodes[node];
    if (own.column < 0) {
      visit(node, rows);
      continue;
    }
    const std::uint8_t* bins = static_cast<const std::uint8_t*>(block.values) + own.column;
    const Index lefts = stable_partition_by(rows, right.data(), [&own, bins, stride = block.columns](Index row) {
      return own.left_bins.has(bins[row * stride]);
    });
    pending.insert(pending.end(), {{own.left + 1, rows.subspan(lefts)}, {own.left, rows.first(lefts)}});
  }
}

/// Does for a whole block what `MarginsView::update` does for a row.
bool update_margins(const MarginsView& view, const Block& block, HostTotals& totals) {
  using enum MarginsView::Action;
  if (view.action == report_stale) totals.add(0, block.rows);
  if (view.action == read || view.action == report_stale) return view.action == read;
  const Index outputs = view.objective.outputs;
  for (Index row = 0; row < block.rows && view.action == rebuild; ++row)
    std::copy_n(view.baseline, outputs, view.of(block, row));
  for (Index tree = 0; tree < view.trees; ++tree) {
    const BinnedNode* nodes = view.nodes + view.roots[tree];
    visit_leaves(
        nodes, block, [](Index /*node*/) { return true; },
        [&, output = tree % outputs](Index leaf, std::span<const std::uint32_t> rows) {
          for (const std::uint32_t row : rows) view.of(block, row)[output] += nodes[leaf].value;
        });
  }
  for (Index row = 0; row < block.rows && view.objective.kind == LossKind::multinomial; ++row)
    log_sum_exp<1>(view.of(block, row), 1, outputs, view.of(block, row) + outputs);
  return true;
}

/// Copies the terms of some of a block's rows into `room`.
TermColumns gather_terms(const MarginsView& view, const Block& block, Index output, std::span<const std::uint32_t> rows,
                         std::vector<double>& room) {
  const Index count = std::ssize(rows);
  room.resize(4 * count);
  double* out = room.data();
  for (Index at = 0; const Index row : rows) {
    out[at] = view.of(block, row)[output];
    out[count + at] = view.of(block, row)[view.objective.state_size() - 1];
    out[2 * count + at] = ObjectiveView::response(block, row);
    out[3 * count + at++] = view.objective.weight(block, row);
  }
  return {view.objective, output, block.first_row, count, out, out + count, out + 2 * count, out + 3 * count};
}

void measure_block(const MeasuringPass& pass, const MarginsView& view, InstructionSet set, const Block& block,
                   HostTotals& totals) {
  std::vector<double> room;
  const std::vector<std::uint32_t> rows = every_row(block);
  Measurements found;
  for (Index output = 0; output < view.objective.outputs; ++output) {
    const TermColumns terms = gather_terms(view, block, output, rows, room);
    Index gradient = 0;
    Index hessian = 0;
    terms.measure_derivatives(set, gradient, hessian);
    totals.raise(1 + 2 * output, gradient);
    totals.raise(2 + 2 * output, hessian);
    if (pass.measures_loss) terms.measure_loss(set, pass.loss, found);
  }
  totals.raise(0, found.largest_loss);
  for (const int held_out : {0, 1}) totals.add(1 + held_out, found.losses[held_out]);
}

/// Groups a block's rows by their nodes, so that one histogram is filled at a time.
class HistogramStep final : public Step {
 public:
  HistogramStep(const HistogramPass& pass, Shard& shard)
      : pass_(pass),
        margins_(pass.margins.view(host_arrays, shard)),
        set_(shard.context().instruction_set()),
        is_wanted_(pass.slots.size()) {
    for (Index node = std::ssize(is_wanted_) - 1; node >= 0; --node) {
      const BinnedNode& own = pass.tree.items[node];
      is_wanted_[node] = own.column < 0 ? pass.slots[node] >= 0 : is_wanted_[own.left] || is_wanted_[own.left + 1];
    }
  }

  Needs needs() const override {
    return {.worker_bytes = pass_.slot_count * pass_.layout.cells() * Index{sizeof(PackedSums)}};
  }

  void process(const Block& block, Reduction& reduction) override {
    HostTotals totals(reduction, block.worker);
    if (update_margins(margins_, block, totals)) totals.add(1, count(block, HistogramPass::histograms(reduction)));
    totals.flush();
  }

 private:
  /// Returns the sum of the counted rows' squared gradients.
  Index count(const Block& block, HistogramGroup& histograms) const {
    const Quantiser& quantiser = pass_.quantiser;
    const ObjectiveView& objective = margins_.objective;
    const bool takes_all = block.weights == nullptr && objective.class_weights == nullptr &&
                           objective.validation_fraction == 0 && quantiser.subsample == 1;
    std::vector<std::uint32_t> counted;
    std::vector<std::pair<Index, Index>>
        ends;  // Each has a slot, and the end of its rows among those that are counted.
    visit_leaves(
        pass_.tree.items.data(), block, [&](Index node) { return is_wanted_[node]; },
        [&](Index leaf, std::span<const std::uint32_t> rows) {
          std::ranges::copy_if(rows, std::back_inserter(counted), [&](Index row) {
            return takes_all || quantiser.takes(objective, block.first_row + row, objective.weight(block, row));
          });
          ends.emplace_back(pass_.slots[leaf], std::ssize(counted));
        });
    std::vector<double> room;
    std::vector<QuantisedRow> quantised(counted.size());
    gather_terms(margins_, block, quantiser.output, counted, room)
        .quantise_gathered(set_, quantiser, counted.data(), quantised.data());
    for (Index start = 0; const auto& [slot, end] : ends) {
      histograms.add(block.worker, slot, block, std::span(quantised).subspan(start, end - start));
      start = end;
    }
    Index squares = 0;
    for (const QuantisedRow& row : quantised) squares += Index{row.gradient} * row.gradient;
    return squares;
  }

  const HistogramPass& pass_;
  MarginsView margins_;
  InstructionSet set_;
  std::vector<bool> is_wanted_;  // It flags the nodes that are counted, or lie above one that is.
};

}  // namespace

std::unique_ptr<Step> cpu_step(const TargetPass& pass, Shard& shard) {
  return totalling_step(pass, shard);
}

std::unique_ptr<Step> cpu_step(const MeasuringPass& pass, Shard& shard) {
  return step_from([&pass, view = pass.margins.view(host_arrays, shard), set = shard.context().instruction_set()](
                       const Block& block, Reduction& reduction) {
    HostTotals totals(reduction, block.worker);
    if (update_margins(view, block, totals)) measure_block(pass, view, set, block, totals);
    totals.flush();
  });
}

std::unique_ptr<Step> cpu_step(const DigitPass& pass, Shard& shard) {
  return totalling_step(pass, shard);
}

std::unique_ptr<Step> cpu_step(const HistogramPass& pass, Shard& shard) {
  return std::make_unique<HistogramStep>(pass, shard);
}

}  // namespace orefold::ensemble
