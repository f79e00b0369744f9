#include <numeric>

#include "mining/ensemble/passes.hpp"
#include "mining/ensemble/term_columns.hpp"

namespace orefold::ensemble {
namespace {

/// Updates the sums and the maxima of a reduction, for one block.
class HostTotals {
 public:
  HostTotals(const Reduction& reduction, int worker)
      : sums_(reduction.get<Tallies>(0).binding(worker)), maxima_(reduction.get<Minima>(1).binding(worker)) {}

  void add(Index slot, Index amount) { sums_[slot].update(amount); }
  void raise(Index slot, Index key) { maxima_[slot].update(-key); }

  void flush() {
    sums_.flush();
    maxima_.flush();
  }

 private:
  detail::ThreadUpdates<CountBy> sums_;
  detail::ThreadUpdates<Min<Index>> maxima_;
};

template <class P>
std::unique_ptr<Step> totalling_step(const P& pass, Shard& shard) {
  return step_from([rows = pass.rows(host_arrays, shard)](const Block& block, Reduction& reduction) {
    HostTotals totals(reduction, block.worker);
    for (Index row = 0; row < block.rows; ++row) rows(block, row, totals);
    totals.flush();
  });
}

/// Returns each row's slot. The rows take each step together, so that their loads overlap.
std::vector<std::int32_t> slots_of(const HistogramPass& pass, const Block& block) {
  constexpr Index together = 32;
  const BinnedNode* nodes = pass.tree.items.data();
  std::vector<std::int32_t> found(block.rows);
  for (Index first = 0; first < block.rows; first += together) {
    const Index end = std::min(first + together, block.rows);
    for (std::int32_t moved = nodes->column + 1; moved != 0;) {
      moved = 0;
      for (Index row = first; row < end; ++row) {
        const BinnedNode& node = nodes[found[row]];
        const std::int32_t if_leaf = node.column >> 31;  // All its bits are set for a leaf, which keeps its rows.
        const Index bin =
            static_cast<const std::uint8_t*>(block.values)[row * block.columns + (node.column & ~if_leaf)];
        found[row] = (found[row] & if_leaf) | ((node.left + int{!node.left_bins.has(bin)}) & ~if_leaf);
        moved |= nodes[found[row]].column + 1;
      }
    }
  }
  for (std::int32_t& node : found) node = pass.slots[node];
  return found;
}

/// Sorts a block's rows by their slots, so that one histogram is filled at a time.
class HistogramStep final : public Step {
 public:
  HistogramStep(const HistogramPass& pass, Shard& shard)
      : pass_(pass), margins_(pass.margins.view(host_arrays, shard)), set_(shard.context().instruction_set()) {}

  Needs needs() const override {
    return {.worker_bytes = pass_.slot_count * pass_.layout.cells() * Index{sizeof(PackedSums)}};
  }

  void process(const Block& block, Reduction& reduction) override {
    HostTotals totals(reduction, block.worker);
    for (Index row = 0; row < block.rows && margins_.action != MarginsView::Action::read; ++row)
      margins_.update(block, row, totals);
    if (margins_.action != MarginsView::Action::report_stale)
      totals.add(1, count(block, HistogramPass::histograms(reduction)));
    totals.flush();
  }

 private:
  /// Returns the sum of the counted rows' squared gradients.
  Index count(const Block& block, HistogramGroup& histograms) const {
    std::vector<double> columns(4 * block.rows);
    const TermColumns terms = terms_of(block, columns.data());
    std::vector<QuantisedRow> quantised(block.rows);
    terms.quantise(set_, pass_.quantiser, 0, quantised.data());
    const std::vector<std::int32_t> is_taken = terms.taken(set_, pass_.quantiser);
    std::vector<std::int32_t> buckets = slots_of(pass_, block);  // Bucket 0 is for the rows that are not counted.
    std::vector<Index> starts(pass_.slot_count + 1);
    for (Index row = 0; row < block.rows; ++row) ++starts[buckets[row] = (buckets[row] + 1) * is_taken[row]];
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), Index{0});
    std::vector<QuantisedRow> sorted(block.rows);
    for (Index row = 0; row < block.rows; ++row) sorted[starts[buckets[row]]++] = quantised[row];
    // Each bucket's start has now moved on to its end.
    for (Index slot = 0; slot < pass_.slot_count; ++slot) {
      histograms.add(block.worker, slot, block, {sorted.data() + starts[slot], sorted.data() + starts[slot + 1]});
    }
    Index squares = 0;
    for (const QuantisedRow& row : std::span(sorted).subspan(starts[0])) squares += Index{row.gradient} * row.gradient;
    return squares;
  }

  TermColumns terms_of(const Block& block, double* room) const {
    const ObjectiveView& objective = margins_.objective;
    const Index rows = block.rows;
    for (Index row = 0; row < rows; ++row) {
      room[row] = margins_.of(block, row)[pass_.quantiser.output];
      room[rows + row] = margins_.of(block, row)[objective.state_size() - 1];
      room[2 * rows + row] = ObjectiveView::response(block, row);
      room[3 * rows + row] = objective.weight(block, row);
    }
    return {objective,   pass_.quantiser.output, block.first_row, rows, room,
            room + rows, room + 2 * rows,        room + 3 * rows};
  }

  const HistogramPass& pass_;
  MarginsView margins_;
  InstructionSet set_;
};

}  // namespace

std::unique_ptr<Step> cpu_step(const TargetPass& pass, Shard& shard) {
  return totalling_step(pass, shard);
}

std::unique_ptr<Step> cpu_step(const MeasuringPass& pass, Shard& shard) {
  return totalling_step(pass, shard);
}

std::unique_ptr<Step> cpu_step(const DigitPass& pass, Shard& shard) {
  return totalling_step(pass, shard);
}

std::unique_ptr<Step> cpu_step(const HistogramPass& pass, Shard& shard) {
  return std::make_unique<HistogramStep>(pass, shard);
}

}  // namespace orefold::ensemble
