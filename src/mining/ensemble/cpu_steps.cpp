#include <numeric>

#include "mining/ensemble/passes.hpp"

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

/// Sorts a block's rows by their slots, so that one histogram is filled at a time.
class HistogramStep final : public Step {
 public:
  HistogramStep(const HistogramPass& pass, Shard& shard) : pass_(pass), rows_(pass.rows(host_arrays, shard)) {}

  Needs needs() const override {
    return {.worker_bytes = pass_.slot_count * pass_.layout.cells() * Index{sizeof(PackedSums)}};
  }

  void process(const Block& block, Reduction& reduction) override {
    std::vector<std::int32_t> slots(block.rows);
    std::vector<QuantisedRow> quantised(block.rows);
    std::vector<Index> starts(pass_.slot_count + 2);
    HostTotals totals(reduction, block.worker);
    for (Index row = 0; row < block.rows; ++row) {
      slots[row] = rows_(block, row, totals, quantised[row]);
      ++starts[slots[row] + 1];
    }
    totals.flush();
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), Index{0});
    std::vector<QuantisedRow> sorted(block.rows);
    for (Index row = 0; row < block.rows; ++row) sorted[starts[slots[row] + 1]++] = quantised[row];
    // Each start has now moved on to the next slot's.
    for (Index slot = 0; slot < pass_.slot_count; ++slot) {
      HistogramPass::histograms(reduction).add(block.worker, slot, block,
                                               {sorted.data() + starts[slot], sorted.data() + starts[slot + 1]});
    }
  }

 private:
  const HistogramPass& pass_;
  HistogramPass::Rows rows_;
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
